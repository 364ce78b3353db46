"""The calls of `Project`, by topic. Each class adds its own to those of the one before: core, cues, maps, objects."""
