"""Which column of a cue's features holds what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from terrablink.arrays import Array


class GroupLayout(msgspec.Struct, frozen=True):
    name: str
    version: int
    columns: tuple[str, ...]


class FeatureLayout(msgspec.Struct, frozen=True):
    """It is stored with the features, so that they can be read whatever later versions measure."""

    channels: tuple[str, ...]
    groups: tuple[GroupLayout, ...]

    @property
    def keys(self) -> list[tuple[str, int, str]]:
        """Each column's group, version and name. Columns of equal keys mean the same."""
        return [(group.name, group.version, column) for group in self.groups for column in group.columns]

    @property
    def names(self) -> list[str]:
        return [column for _, _, column in self.keys]

    def span_of(self, name: str) -> slice:
        start = 0
        for group in self.groups:
            if group.name == name:
                return slice(start, start + len(group.columns))
            start += len(group.columns)
        raise KeyError(name)


@dataclass(frozen=True)
class CueFeatures:
    """(cues, columns) float32 rows, with their layout."""

    layout: FeatureLayout
    rows: Array

    @classmethod
    def unpack(cls, layout: FeatureLayout, blobs: Iterable[bytes]) -> "CueFeatures":
        return cls(layout, np.frombuffer(b"".join(blobs), "<f4").reshape(-1, len(layout.keys)))

    def pack(self) -> list[bytes]:
        return [row.tobytes() for row in self.rows.astype("<f4")]

    def __getitem__(self, group: str) -> Array:
        return self.rows[:, self.layout.span_of(group)]

    def conform(self, layout: FeatureLayout) -> "CueFeatures":
        """The same cues in another layout. A column that was not measured, or by another version, is 0."""
        if layout == self.layout:
            return self
        known = {key: at for at, key in enumerate(self.layout.keys)}
        rows = np.zeros((len(self.rows), len(layout.keys)), np.float32)
        for at, key in enumerate(layout.keys):
            if key in known:
                rows[:, at] = self.rows[:, known[key]]
        return CueFeatures(layout, rows)

    def mix_channels(self, channels: Sequence[str], weights: Array) -> "CueFeatures":
        """The same cues in other channels, by (new, old) weights. A channel's column is one that ends in its name."""
        endings = [f"_{channel}" for channel in self.layout.channels]
        groups = []
        blocks: list[Array] = []
        for group in self.layout.groups:
            columns = dict(zip(group.columns, self[group.name].T, strict=True))
            for stem in (name.removesuffix(endings[0]) for name in group.columns if name.endswith(endings[0])):
                if all(stem + ending in columns for ending in endings):
                    mixed = weights @ np.array([columns.pop(stem + ending) for ending in endings])
                    columns.update(zip((f"{stem}_{channel}" for channel in channels), mixed, strict=True))
            groups.append(GroupLayout(group.name, group.version, tuple(columns)))
            blocks += columns.values()
        return CueFeatures(FeatureLayout(tuple(channels), tuple(groups)), np.column_stack(blocks).astype(np.float32))
