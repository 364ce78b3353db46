"""The 3D scene: camera, terrain, tiles and picking. The only place that imports VTK."""
