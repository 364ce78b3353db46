"""A training set: aligned before and after tiles, masks, and COCO annotations of what analysts have confirmed."""

from terrablink.export.dataset.folder import DEFAULT_SIZE_PX, DatasetSummary, write_dataset

__all__ = ["DEFAULT_SIZE_PX", "DatasetSummary", "write_dataset"]
