"""Pixels from files and servers, on the grid of a survey."""
