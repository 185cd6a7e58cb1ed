"""Late updates and rounded errors, in every model."""

import pytest

from nlbp_hdl.formats import Formats
from nlbp_sim import Rule
from nlbp_sim.cases import random_config, random_late_case
from nlbp_sim.golden import GoldenModel
from nlbp_sim.twin import FixedModel
from support.jobs import nettalk_case


def assert_twin_is_golden(case, formats):
    golden, twin = (model(case.network, case.rule, formats) for model in (GoldenModel, FixedModel))
    assert case.run(twin) == case.run(golden)


@pytest.mark.parametrize("seed", range(120))
def test_the_twin_equals_the_golden_model(seed):
    config = random_config(seed)
    case, formats = random_late_case(seed, config), config.formats
    if seed % 4 == 0 and case.bound <= 1:
        formats = Formats(4 + seed % 3, 64)
    assert_twin_is_golden(case, formats)


def test_the_twin_on_layers_of_many_vectors():
    rule = Rule(delays=(9, 5), error_levels=(0, 4))
    assert_twin_is_golden(nettalk_case(words=20, window=7, hidden=80, rule=rule), Formats())
