"""The log, which follows events as they come, against a replay of all of them from the start."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from terrablink.project.log.event_log import Log
from terrablink.project.storage.stored_events import Edit, Event

ANALYSTS = ("ana", "ben")


@st.composite
def draw_batches(draw):
    """Two analysts' events, some of them late, in the batches in which a copy gets them."""
    events = []
    for number in range(draw(st.integers(1, 14))):
        time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=number + draw(st.sampled_from([0, 0, 0, -3, 4])))
        known = st.sampled_from([event.id for event in events if event.edits] or ["unknown"])
        edit = st.builds(
            Edit,
            st.sampled_from(["label", "name"]),
            st.sampled_from("abc"),
            st.sampled_from([None, "x", "y"]),
            st.lists(known, max_size=3).map(tuple),
        )
        action = draw(st.sampled_from(["label", "label", "undo", "redo"]))
        rest = (tuple(draw(st.lists(edit, min_size=1, max_size=3))), "") if action == "label" else ((), draw(known))
        events.append(Event(f"event {number}", time, draw(st.sampled_from(ANALYSTS)), action, *rest))
    events = draw(st.permutations(events)) if draw(st.booleans()) else events
    cuts = sorted(draw(st.sets(st.integers(0, len(events)))) | {0, len(events)})
    return [events[start:stop] for start, stop in pairwise(cuts)]


def replay(events):
    """Each field's registers, in the order of their first edits."""
    events = sorted(events, key=lambda event: (event.time, event.id))
    last_step = {event.target: event.action for event in events}
    registers = {"label": {}, "name": {}}
    for event in (event for event in events if last_step.get(event.id) != "undo"):
        for edit in event.edits:
            others = [entry for entry in registers[edit.field].get(edit.key, []) if entry[1] not in edit.replaces]
            registers[edit.field][edit.key] = [*others, (edit.value, event.id)]
    return {(field, key): entries for field, own in registers.items() for key, entries in own.items()}


def read(log):
    return {
        (field, key): [(entry.value, entry.event.id) for entry in entries]
        for field in ("label", "name")
        for key, entries in log.registers[field].items()
    }


@given(draw_batches())
def test_the_registers_are_those_of_a_replay_and_every_change_is_told(batches):
    log, events = Log(), []
    for batch in batches:
        before, told = read(log), log.extend(batch)
        events += batch
        assert list(read(log).items()) == list(replay(events).items())
        assert {key for key in before | read(log) if before.get(key) != read(log).get(key)} <= set(told)

        fresh = Log()
        fresh.extend(events)
        assert log.registers["label"] == fresh.registers["label"]
        assert log.cues() == {edit.key for event in events for edit in event.edits if edit.field == "label"}
        assert [*map(log.find_next_steps, ANALYSTS)] == [*map(fresh.find_next_steps, ANALYSTS)]


def test_an_undo_touches_only_what_its_event_did():
    log = Log()
    for key in "abc":
        log.extend([log.new_event("ana", "label", [log.edit("label", key, "x")])])
    last, _ = log.find_next_steps("ana")
    assert log.extend([log.new_event("ana", "undo", target=last.id)]) == [("label", "c")]
    assert log.find_next_steps("ana") == (log.events[1], last)
