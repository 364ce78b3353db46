"""Finding changes that the detection missed: by marking, by similarity, and between any two dates."""
