"""A map as a list of countable things, each with one outline."""
