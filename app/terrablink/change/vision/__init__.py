"""Image models: finding one, running it, and keeping its tokens. Only `network.py` needs torch."""
