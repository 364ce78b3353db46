from .cue_records import select_ids
from .exporter import FORMATS, Format, export, find_format, write_totals

__all__ = ["FORMATS", "Format", "export", "find_format", "select_ids", "write_totals"]
