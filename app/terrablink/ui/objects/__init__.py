"""Stepping through a map's objects, to confirm, regrade or reject each."""
