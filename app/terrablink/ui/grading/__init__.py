"""Importing the analyst's own features, to grade them."""
