"""The analyst's own vectors and rasters, and the basemap."""
