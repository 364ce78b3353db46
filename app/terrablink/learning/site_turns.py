"""One queue from the queues of several sites. Each site keeps its own order, and they take turns by how they pay.

A site's next row has its own priority, which is in log rank among the rows of its site, and two terms for the site:

1. Strength: the log of the site's highest score that no earlier row has used. So a quiet site's noise waits behind
   another's strong changes.
2. Yield: the log odds that a look there finds something new. It is the mean of a Beta posterior in which older looks
   count for less, as in a discounted bandit.

Whatever it pays, a site that has waited for some rounds of all the sites goes next.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.tables import measure_crowding, rank_descending, rank_within


@dataclass(frozen=True)
class TurnParams:
    """Chosen on sets of labelled pairs; docs/results.md says which."""

    strength: float = 1.0
    score_offset: float = 0.5  # a row that was not detected has a score of 0
    yields: float = 2.0
    memory: float = 0.9
    """What a look counts for, beside the next at its site."""
    prior_looks: float = 2.0
    """Half of which paid."""
    same_find_px: float = 30.0
    """A wanted row so near an earlier one is likely more of the same change, and pays less."""
    max_wait_rounds: int = 5


PARAMS = TurnParams()

_SITES_APART_PX = 1000


class Looks(NamedTuple):
    """The labelled rows, oldest first."""

    site: Array
    """As a number."""
    wanted: Array
    place_px: Array
    """(rows, 2)"""


class SiteTurns:
    """Its methods take the waiting rows, best first by their own priority."""

    def __init__(self, looks: Looks, site_count: int) -> None:
        self._site_count = site_count
        looks_ago = np.arange(len(looks.site))[::-1]
        weight = PARAMS.memory ** (rank_within(-looks_ago, looks.site) - 1)
        paid = np.bincount(looks.site, weight * _measure_pay(looks), site_count) + PARAMS.prior_looks / 2
        made = np.bincount(looks.site, weight, site_count) + PARAMS.prior_looks
        self._log_odds = np.log(paid / (made - paid))
        self._waited = np.full(site_count, len(looks.site))
        """How many looks have gone elsewhere since each site's last."""
        np.minimum.at(self._waited, looks.site, looks_ago)

    def weigh(self, site: Array, score: Array) -> Array:
        """What each row's site adds to its priority. It never rises along a site's rows."""
        strongest_left = np.empty(len(site))
        strongest_left[np.argsort(site, kind="stable")] = score[np.lexsort((-score, site))]
        strength = np.log(np.maximum(strongest_left, 0) + PARAMS.score_offset)
        return PARAMS.strength * strength + PARAMS.yields * self._log_odds[site]

    def interleave(self, site: Array, weighed: Array, ordinary: Array) -> Array:
        """The rows' positions in the order of the one queue.

        Only `ordinary` rows are moved up for their site's turns, and the first of a site that has nothing better.
        """
        position, turn = rank_descending(weighed), rank_within(-np.arange(len(site)), site)
        due = turn * PARAMS.max_wait_rounds * self._site_count - self._waited[site] - 0.5
        due[~ordinary & (turn > 1)] = np.inf
        return np.lexsort((position, np.minimum(position, due)))


def _measure_pay(looks: Looks) -> Array:
    """From 0 to 1: how much of a new find each look was."""
    pay = looks.wanted.astype(float)
    if looks.wanted.any():
        places = np.c_[looks.place_px, _SITES_APART_PX * looks.site][looks.wanted]
        pay[looks.wanted] -= measure_crowding(places, -np.arange(len(places)), PARAMS.same_find_px)
    return pay
