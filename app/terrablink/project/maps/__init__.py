"""The training samples and reference samples in a project's log, and the maps that follow from them.

A teach click goes through `training_edits`, which checks it and logs it as a record of `training_log`. The `Mapper`
reads the log by `site_training`, and gives `group_maps.Maps`. Its `maps_by_site` opens a `mapping.class_map.ClassMap`
for a site when that is used, in which the site's `teachers` have a say. `assessment` checks a map's accuracy.
"""
