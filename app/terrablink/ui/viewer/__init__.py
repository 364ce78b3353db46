"""Looking at the imagery: playback, comparing dates, the camera, bands and overlays."""
