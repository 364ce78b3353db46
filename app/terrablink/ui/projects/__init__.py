"""Opening imagery and projects, searching a catalogue, and returning to the last view."""
