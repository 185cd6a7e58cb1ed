"""Random cores, networks and data: gateware, golden model and compiled twin must all agree.

python tests/differential.py CORES CASES_PER_CORE [FIRST_CORE]
"""

import sys

from nlbp.boards.link import Link, VirtualLine
from nlbp_sim.compiled import FixedModel
from support.cases import random_case, random_config
from support.jobs import check_case, strict_board


def compare(core, cases):
    config = random_config(core)
    with strict_board(config) as board:
        for seed in range(1000 * core, 1000 * core + cases):
            print(f"core {core}, case {seed}", end="\r")
            case = random_case(seed, config)
            seen = check_case(case, Link(VirtualLine(board)))
            assert case.run(FixedModel(case.network, case.rule, config.formats)) == seen


if __name__ == "__main__":
    cores, cases, first = [*map(int, sys.argv[1:]), 0][:3]
    for core in range(first, first + cores):
        compare(core, cases)
    print(f"\n{cores * cases} cases on {cores} cores agree")
