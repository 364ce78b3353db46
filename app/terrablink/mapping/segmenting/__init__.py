"""Outlining a map's objects with a segmenting model: candidates, the choice among them, and what is logged."""
