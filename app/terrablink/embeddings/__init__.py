"""Pretrained models: finding and running an image model or a segmenting one, and storing embeddings of each date."""
