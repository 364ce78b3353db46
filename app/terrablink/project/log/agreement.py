"""How far analysts agree, over the things that at least two of them judged independently.

A judgement is independent if no other analyst's edit of that thing had reached its author. Settling a disagreement is
not, so it leaves the figures as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from terrablink.errors import Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log.event_log import Log
from terrablink.project.log.journal import Journal
from terrablink.project.storage.stored_events import ACCEPT_GRADES, CANNOT_TELL
from terrablink.units import format_count, format_percent

Topic = Literal["label", "verdict"]
Answers = Mapping[str, str]
"""Each analyst's answer about one thing."""

_NOUNS = {"label": "cue", "verdict": "checked spot"}
_UNJUDGED_ACTIONS = ("apply groups", ACCEPT_GRADES)
_MIN_FOR_A_WORD = 10
_STRENGTHS = ((0.8, "almost perfect"), (0.6, "substantial"), (0.4, "moderate"), (0.2, "fair"), (0, "slight"))
"""The usual words for a coefficient above each bound."""


@dataclass(frozen=True)
class Agreement:
    """`str()` of it gives the figures in two sentences."""

    answers: Sequence[Answers]
    """For each thing that at least two analysts judged."""
    noun: str = "cue"

    @property
    def analysts(self) -> list[str]:
        return sorted({analyst for answers in self.answers for analyst in answers})

    @property
    def count(self) -> int:
        return len(self.answers)

    @property
    def agreed(self) -> int:
        """On how many all who judged them gave one answer."""
        return sum(len(set(answers.values())) == 1 for answers in self.answers)

    @property
    def share(self) -> float:
        return self.agreed / self.count

    @property
    def method(self) -> str:
        return "Cohen's kappa" if len(self.analysts) == 2 else "Krippendorff's alpha"

    @property
    def coefficient(self) -> float | None:
        """By `method`: 1 for full agreement, and 0 for that of chance. None if only one answer was ever given."""
        if len({answer for answers in self.answers for answer in answers.values()}) < 2:
            return None
        return self._compute_kappa() if len(self.analysts) == 2 else self._compute_alpha()

    def _compute_kappa(self) -> float:
        """(observed - chance) / (1 - chance), where chance is the agreement of each one's answers if shuffled."""
        first, second = (Counter(answers[analyst] for answers in self.answers) for analyst in self.analysts)
        chance = sum(first[answer] * second[answer] for answer in first) / self.count**2
        return (self.share - chance) / (1 - chance)

    def _compute_alpha(self) -> float:
        """For nominal data: 1 - the unlike pairs of answers within things, over those among all answers."""
        tallies = [Counter(answers.values()) for answers in self.answers]
        return 1 - sum(map(_weigh_unlike_pairs, tallies)) / _weigh_unlike_pairs(sum(tallies, Counter()))

    def by_pair(self) -> list["Agreement"]:
        """That of each two analysts who judged something in common."""
        found = []
        for pair in combinations(self.analysts, 2):
            shared = [{one: answers[one] for one in pair} for answers in self.answers if answers.keys() >= set(pair)]
            if shared:
                found.append(Agreement(shared, self.noun))
        return found

    def by_answer(self) -> dict[str, "Agreement"]:
        """For each group or answer, that over the things to which anyone gave it. The least agreed is first."""
        given = defaultdict(list)
        for answers in self.answers:
            for answer in dict.fromkeys(answers.values()):
                given[answer].append(answers)
        parts = {answer: Agreement(own, self.noun) for answer, own in given.items()}
        return dict(sorted(parts.items(), key=lambda part: part[1].share))

    def describe_share(self) -> str:
        who, things = join_names(self.analysts), format_count(self.count, self.noun)
        return f"{who} agree on {self.agreed:,} of {things} judged independently ({format_percent(self.share)})."

    def describe_coefficient(self) -> str:
        if (value := self.coefficient) is None:
            return f"{self.method} needs two different answers."
        strength = next((word for bound, word in _STRENGTHS if value > bound), "no better than chance")
        verdict = strength if self.count >= _MIN_FOR_A_WORD else "too few to go by"
        return f"{self.method} is {value:z.2f}: {verdict}."

    def __str__(self) -> str:
        return f"{self.describe_share()} {self.describe_coefficient()}"


def _weigh_unlike_pairs(tally: Counter[str]) -> float:
    total = tally.total()
    return (total**2 - sum(count**2 for count in tally.values())) / (total - 1)


def measure_agreement(journal: Journal, topic: Topic) -> Agreement | None:
    """None if no two analysts have judged one thing independently. Groups that were merged count as one."""
    if topic not in _NOUNS:
        raise Error(f"There is no agreement on {topic!r}. Choose from: {', '.join(_NOUNS)}.")
    if len({event.analyst for event in journal.log.events}) < 2:
        return None
    by_thing: dict[str, dict[str, str]] = defaultdict(dict)
    for thing, analyst, value in _list_independent_edits(journal.log, topic):
        if value and value != CANNOT_TELL:
            by_thing[thing][analyst] = journal.groups.with_key(value).name if topic == "label" else value
        else:
            by_thing[thing].pop(analyst, None)
    shared = [answers for answers in by_thing.values() if len(answers) > 1]
    return Agreement(shared, _NOUNS[topic]) if shared else None


def _list_independent_edits(log: Log, topic: Topic) -> Iterator[tuple[str, str, str]]:
    """As thing, analyst and value, oldest first. An edit is independent if it replaces only its author's such edits."""
    authors: dict[tuple[str, str], str] = {}
    for event in log.events:
        if event.id in log.undone:
            continue
        for edit in event.edits:
            if edit.field == topic and all(authors.get((one, edit.key)) == event.analyst for one in edit.replaces):
                authors[event.id, edit.key] = event.analyst
                yield edit.key, event.analyst, "" if event.action in _UNJUDGED_ACTIONS else str(edit.value or "")
