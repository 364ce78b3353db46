"""The imagery that opens when there is nothing else to open."""
