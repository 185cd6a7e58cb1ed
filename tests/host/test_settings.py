"""`Settings` is flat to its user, and in groups to the parts of training."""

import json
from pathlib import Path

import pytest

from nlbp import Settings
from nlbp.settings.data import DataSettings
from nlbp.settings.groups import Schedule

STORED = Path(__file__).with_name("stored")


def test_a_group_has_its_own_values_and_no_others():
    settings = Settings(eta="0.1", seed=3, words=20, hidden="4,3")
    schedule, source = settings.only(Schedule), settings.only(DataSettings)
    assert (schedule.eta, schedule.seed, source.words, source.seed) == (0.1, 3, 20, 3)
    assert not any(hasattr(source, name) for name in ("eta", "hidden", "backend"))


def test_the_groups_make_up_the_whole():
    assert {name for group in Settings.__bases__ for name in group.model_fields} == set(
        Settings().record()
    )


@pytest.mark.parametrize("folder", ["v1", "v1-table/run"])
def test_stored_settings_come_back_as_they_were(folder):
    stored = json.loads((STORED / folder / "config.json").read_bytes())["settings"]
    again = Settings(**stored).model_dump(mode="json")
    assert {name: again[name] for name in stored} == stored
