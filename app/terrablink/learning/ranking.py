"""The default order: strength, rarity and labels in one number for each row.

Priorities are in units of log rank, so adding 0.7 to a row about halves its distance from the top.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.kinds import Kinds
from terrablink.learning.preference import Preference
from terrablink.learning.tables import ranks


@dataclass(frozen=True)
class Tuning:
    rare_share: float = 0.15  # the rarity lane's weight against the strength lane, before any label
    lane_learning: float = 2.0  # the power of the lanes' ratio of success by which that weight moves
    preference: float = 3.0
    silence: float = 2.2
    beside: float = 0.6  # a row beside a labelled one was on screen with it
    beside_px: float = 20.0


class Evidence(NamedTuple):
    """What is known of each row before any label."""

    score: Array
    promise: Array
    rarity: Array
    appearance: Array
    kind: Array
    place_px: Array


class Ranker:
    def __init__(self, evidence: Evidence, tuning: Tuning | None = None) -> None:
        self.tuning = tuning or Tuning()
        self.score_rank, self.rarity_rank = ranks(evidence.score), ranks(evidence.rarity)
        rare = -np.log(self.rarity_rank + 3)
        merit = -0.95 * np.log(self.score_rank + 10) + 0.05 * rare + evidence.promise
        # Ranks forget magnitudes, and a score far above all the rest should lead whatever else speaks for them.
        usual = max(float(np.sort(evidence.score)[-10:][0]), 1e-6)
        merit += 2 * np.log(np.maximum(evidence.score / (1.5 * usual), 1))
        # Each lane as odds that fall with the square of its rank, so the better of the two leads.
        self._strong = ((ranks(merit) + 10) ** -2.0).astype(np.float32)
        self._rare = (np.exp(2 * rare) * self.tuning.rare_share**2).astype(np.float32)
        self.unaided = np.log(self._strong + self._rare) / 2
        self.rare_part = self._rare / (self._strong + self._rare)
        lanes = np.log(np.c_[self.score_rank, self.rarity_rank] + 10)
        lanes -= lanes.mean(axis=0)
        # Scaled by the rows that will ever be looked at, not by the long weak tail.
        top = np.argsort(-self.unaided, kind="stable")[:1200]
        rows = np.c_[evidence.appearance, lanes * 0.6 / (lanes[top].std() * np.sqrt(2) + 1e-6)]
        rows = (rows - rows[top].mean(axis=0)) / (np.sqrt(rows[top].var(axis=0).sum()) + 1e-6)
        self._preference = Preference(rows, evidence.place_px)
        self.kinds = Kinds(evidence.kind)
        self._places = Kinds(evidence.place_px / self.tuning.beside_px, radius=1)
        self.learnt: Array = np.zeros(len(rows), np.float32)
        """What the labels add to each row, as of the last call of `priorities`."""

    def priorities(self, rows: Array, interest: Array) -> Array:
        """Given the labelled rows, oldest first, each with 1 (important), 0 or -1 (ignore)."""
        tuning, by_rarity = self.tuning, self.rare_part[rows]
        lanes = np.stack([1 - by_rarity, by_rarity])
        strong_rate, rare_rate = (lanes @ (interest >= 0) + 1) / (lanes.sum(axis=1) + 2)
        boost = np.float32((rare_rate / strong_rate) ** (2 * tuning.lane_learning))
        # A row near the top was expected to pay, so a refusal there teaches more.
        expected = 0.2 * np.maximum(self.unaided[rows] + np.log(60), -2.5)
        self.kinds.update(rows)
        self._places.update(rows)
        self.learnt = tuning.preference * self._preference.fit(rows, interest / 2 - expected)
        self.learnt -= tuning.silence * self.kinds.silence(interest < 0)
        return np.log(self._strong + boost * self._rare) / 2 + self.learnt - tuning.beside * self._places.likeness()
