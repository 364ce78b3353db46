"""Sorting the files of a delivery into dates, each with its bands and masks."""
