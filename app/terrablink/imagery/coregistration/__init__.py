"""Measuring how far each date lies from a reference date."""
