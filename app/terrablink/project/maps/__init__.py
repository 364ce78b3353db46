"""The training samples and reference samples in a project's log, and the maps that follow from them.

A teach click goes through `training_edits`, which checks it and logs it as a record of `training_log`. The `Mapper`
reads the log, and gives `group_maps.Maps`, over a `mapping.class_map.ClassMap`. `assessment` checks a map's accuracy.
"""
