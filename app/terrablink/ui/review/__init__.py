"""Reviewing cues: the queue, the evidence, labels, groups and their history."""
