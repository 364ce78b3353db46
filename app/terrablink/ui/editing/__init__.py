"""Editing outlines: their vertices, and splitting, joining, squaring and deleting."""
