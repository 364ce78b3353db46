"""A map's areas: counted, and estimated from a checked sample."""
