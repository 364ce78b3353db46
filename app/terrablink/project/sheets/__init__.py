"""Importing labels that were edited in a spreadsheet or a GIS."""
