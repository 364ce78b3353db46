"""The state that all features share. It works without a window; panels and the canvas subscribe to its signals."""
