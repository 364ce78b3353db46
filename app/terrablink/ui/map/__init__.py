"""Mapping a group: teaching the classifier, area totals, the accuracy check and the map's files."""
