"""The stored project, its label log and its queue: what the window and scripts both call."""
