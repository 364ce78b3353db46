"""The first step of a map: the episodes of each cell, and the features by which they are classified.

A *cell* is a square of one or two pixels a side. An *episode* is one change of a cell: what it changed from and to, and
its first and last date. `FeatureCache` runs these steps for a tile, and keeps the result:

1. `episode_reader` reads every date and puts it on one scale, by `normalisation`.
2. `time_series` finds the episodes in a series. A pair is its own before and after.
3. `cell_features` turns each episode into a feature vector.
4. `sharp_edges` finds the changes that are clear enough to outline pixel by pixel.
5. `shared_features` describes each episode once more, in terms that other sites have too, where there are any.
"""
