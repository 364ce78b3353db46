"""Icon, theme and report template."""
