"""Short sentences for the analyst, on why a cue has its place in the queue."""

from collections.abc import Iterator

import numpy as np

from terrablink.change.large.large_changes import LargeChangeTraits
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.journal import Journal
from terrablink.project.queue.order import NOTICEABLE_MOVE, QueueOrder
from terrablink.project.queue.predictions import ALIKE

_ORIGINS = {
    "marked": "Marked by hand",
    "forced": "Forced into the map",
    "segmented": "Outlined by the segmenting model",
    "similar": "Found by a search for similar changes",
    "compared": "Found by comparing two chosen dates or periods",
}
_SUSPECTED_CLOUDS = {
    "cloud": "Suspected cloud",
    "haze": "Suspected haze beside cloud",
    "shadow": "Suspected cloud shadow",
}
_MOSTLY_BRIGHTNESS = 0.6  # of a change's size; with less, it is one of colour
_GROUPS_NAMED = 2
_RARE_SHARE, _RARE_AT_LEAST = 0.03, 5


def explain_rank(journal: Journal, order: QueueOrder, row: int) -> Iterator[str]:
    cue = order.table.cue(row)
    if cue.origin in _ORIGINS:
        yield _ORIGINS[cue.origin]
    if (proposer := journal.cue_labels.proposed[row]) >= 0:
        yield f"The map of {journal.groups.all[proposer].name} proposes it"
    if cue.suspected:
        yield _SUSPECTED_CLOUDS[cue.suspected] + ("" if order.cloud_brought_back else ", so it waits at the end")
    if traits := order.table.get_stored(row).traits:
        yield from _explain_size(traits)
    if order.table.get_stored(row).seasonal:
        yield "Found between the same season of two years, which the chips show"
    if order.table.get_stored(row).until_frame:
        yield "Grew over several dates; the outline and chips show all of it"
    if order.table.repeated[row]:
        yield "A cue of a neighbouring site shows the same change"
    if order.table.part[row]:
        yield "Part of a larger or stronger change, which has its own cue"
    yield from _explain_labels(order, journal.cue_labels, row)
    if cue.origin == "detected" and not (cue.large or order.table.repeated[row]):
        yield from _explain_ranks(journal, order, row)
    if cue.lasted is not None:
        yield "Still there on later dates" if cue.lasted else "Did not last"


def _explain_size(traits: LargeChangeTraits) -> Iterator[str]:
    share = f"{traits.share:.0%}" if traits.share >= 0.01 else f"{traits.share:.2%}"
    yield f"A large change: {share} of the ground seen" + (f", in {traits.parts} parts" if traits.parts > 1 else "")
    if abs(traits.log_ratio) < _MOSTLY_BRIGHTNESS * traits.strength:
        what = "Changed colour"
    else:
        what = f"{np.exp(abs(traits.log_ratio)):.1f} times {'brighter' if traits.log_ratio > 0 else 'darker'}"
    yield f"{what}, which is {traits.times_ordinary:.0f} times what unchanged ground varies"


def _explain_labels(order: QueueOrder, verdicts: CueLabels, row: int) -> Iterator[str]:
    if order.held_back[row] and not verdicts.later[row] and verdicts.group[row] < 0:
        yield "Lies on an object that is confirmed already, so it waits at the end"
    if verdicts.proposed[row] >= 0 or (ranked := order.find_comparable(row)) is None:
        return
    (cues, position), groups = ranked, verdicts.groups.all
    labelled = verdicts.teachers[cues.holds(verdicts.teachers)]
    alike = labelled[cues.ranker.kinds.compare_with_labelled(position) > ALIKE]
    counts = np.bincount(verdicts.group[alike[alike != row]], minlength=len(groups))
    for at in np.argsort(-counts)[:_GROUPS_NAMED]:
        if counts[at]:
            yield f"Like {counts[at]} cue{'s' * int(counts[at] != 1)} in {groups[at].name}"
    if len(labelled) and not len(alike):
        yield "Unlike anything seen so far"
    elif len(verdicts.labelled) and not len(labelled):
        yield "The labels so far are at sites with other bands, and say nothing of it"
    lift = order.learnt[row] - np.median(order.learnt[cues.rows[: cues.fitted]])
    if verdicts.group[row] < 0 and abs(lift) > NOTICEABLE_MOVE:
        yield f"Moved {'up' if lift > 0 else 'down'} by the labels so far"


def _explain_ranks(journal: Journal, order: QueueOrder, row: int) -> Iterator[str]:
    cue = order.table.get_stored(row)
    if len(journal.detections) == 1:
        lanes, where = order.comparable[0].ranker.lanes, ""
        by_score, by_rarity = int(lanes.score_rank[row]), int(lanes.rarity_rank[row])
    else:  # the lanes may know only the site's head
        by_score, by_rarity = journal.store.rank_cue(cue, "score"), journal.store.rank_cue(cue, "rarity")
        where = " at its site"
    total = journal.cue_counts[cue.site]
    yield f"Change number {by_score:,} of {total:,} by strength{where}"
    if by_rarity <= max(_RARE_AT_LEAST, _RARE_SHARE * total):
        yield f"A rare kind here: number {by_rarity:,} by rarity"
