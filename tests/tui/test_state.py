"""The shared state, without a screen."""

from dataclasses import fields
from typing import get_args

import pytest

from cudascope.model.kernels.snapshot import Snapshot
from cudascope.tui.state import State
from cudascope.tui.state_changes import FieldName, Values

BUILDING = Snapshot(activity="building")


def listened_to(state):
    """A list that gets the set of changed fields from each update."""
    heard = []
    state.listeners.append(
        lambda changed: heard.append(set(filter(changed.any_of, get_args(FieldName))))
    )
    return heard


def test_the_types_of_an_update_name_the_states_own_fields():
    declared = {each.name: each.type for each in fields(State)}
    assert set(get_args(FieldName)) == Values.__annotations__.keys() <= declared.keys()
    differing = [name for name, kind in Values.__annotations__.items() if kind != declared[name]]
    assert differing == ["program_result"]  # a forward reference, which TypedDict wraps


def test_listeners_hear_only_of_new_values():
    state = State(flags="-G")
    heard = listened_to(state)
    state.update(flags="-G")
    state.update(flags="-G", reruns=True)
    assert heard == [{"reruns"}]


@pytest.mark.parametrize("failed", [False, True])
def test_a_build_ends_once_however_it_went(failed):
    state = State()
    state.note_report(BUILDING, building=True, new_builds=1, seconds=None)
    assert (state.code_version, state.built_version, state.finished_reports) == (1, 0, 0)
    heard = listened_to(state)
    for _ in range(2):
        state.note_report(Snapshot(failed=failed), building=False, new_builds=0, seconds=None)
    assert heard == [{"report", "finished_reports", "building", "built_version", "built_at"}]
    assert state.built_version == state.code_version


def test_an_edit_counts_as_built_unless_a_build_is_running():
    state = State()
    state.note_edit()
    assert (state.code_version, state.built_version) == (1, 1)
    state.note_report(BUILDING, building=True, new_builds=1, seconds=None)
    state.note_edit()
    assert (state.code_version, state.built_version) == (3, 1)


def test_opening_other_sources_forgets_the_running_build():
    state = State()
    state.note_report(BUILDING, building=True, new_builds=1, seconds=None)
    state.open_sources([])
    assert not state.building
