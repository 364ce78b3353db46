"""Supervised classification of change, from what an analyst has taught. It stores nothing. The steps are:

1. `features`: each cell's episodes of change, as feature vectors. They do not depend on what is taught.
2. `training_set`: the `training_samples` (spots and labelled cues) as rows of features, each with its group.
3. `classifier`: a Gaussian process for each group.
4. `prediction`: margins for a tile, refined along edges, with the analyst's `overrides` burnt in.
5. `class_map`: the whole map, as `map_tiles`, without small patches. `ClassMap` runs the steps above.
6. `area`: totals by period and zone, polygons, and the accuracy assessment.

Between sites, `distillation` turns steps 1 to 3 of a taught site into a small table of rows, and `shared_classifier`
turns all such tables into a prior for step 3 at any site with comparable bands.
"""
