"""Rows of features to order and groups. Arrays in, arrays out."""
