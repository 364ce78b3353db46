"""What many dates say of a cue: when it began, whether it lasted, and which cues are one event."""
