"""The sites of a project: their list, the globe, and going from one to another."""
