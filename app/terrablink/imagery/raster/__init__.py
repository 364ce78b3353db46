"""Pixels from raster files. `stack.Stack` is the entry point, and reads in this order:

`datasets` opens a file, `band_reader` decodes a window of it and finds its nodata, `reprojection` puts that on the
survey's grid, `stack` mosaics and caches the chunks, and `resampling` takes out the measured shift.
"""
