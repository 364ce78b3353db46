from .cue_records import select_ids
from .dataset import write_dataset
from .exporter import FORMATS, Format, export, find_format
from .object_files import write_objects
from .tables import write_affected, write_totals

__all__ = [
    "FORMATS",
    "Format",
    "export",
    "find_format",
    "select_ids",
    "write_affected",
    "write_dataset",
    "write_objects",
    "write_totals",
]
