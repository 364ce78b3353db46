"""The append-only log of what analysts did, and the state that follows from it."""
