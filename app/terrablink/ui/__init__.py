"""Qt windows, panels and actions. The only place that imports Qt."""
