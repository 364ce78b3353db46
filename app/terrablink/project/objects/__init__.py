"""A project's objects: those that the maps propose, those that analysts bring, and edits to their outlines."""
