"""Change detection: from a survey's pixels to scores, and on to cues. Start at `detect`."""
