"""Outlining a thing with one click, by the segmenting model."""
