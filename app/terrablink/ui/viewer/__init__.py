"""Looking at the imagery: comparing dates, the camera, overlays and measuring."""
