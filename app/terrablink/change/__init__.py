"""Pixels to scores to cues with features."""
