"""Noticing the imagery that has arrived since a project's last update."""
