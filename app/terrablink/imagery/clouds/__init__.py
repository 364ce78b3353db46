"""The screen for cloud, haze and shadow in imagery that brings no mask."""
