"""Image models: finding and running one, and storing its embeddings of each date."""
