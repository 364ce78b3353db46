"""The episodes of each cell, and the features by which they are classified."""
