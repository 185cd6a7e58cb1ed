"""Tables and series are sent once, in few bits, and replayed on the chip."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nlbp.boards.driver import Commands
from nlbp.boards.engines.packing import pack
from nlbp.boards.link import Link, VirtualLine
from nlbp.boards.request import EngineRequest
from nlbp_hdl.boards import load_board
from nlbp_hdl.protocol import FIELD, HEADER, PACKED_BITS, WORDS_PER_GROUP, Opcode, Packing
from nlbp_sim import Patterns
from support.cases import random_config
from support.cli import train
from support.jobs import check_case, strict_board, tiny_case


def unpacked(packed, place):
    """The pattern at `place`, as docs/protocol.md describes it."""
    sent, settings, words = np.frombuffer(packed.payload, "<u2").tolist(), packed.settings, []
    for start in range(0, len(sent), WORDS_PER_GROUP + 1):
        tops, *lows = sent[start : start + WORDS_PER_GROUP + 1]
        words += [(tops >> 2 * at & 3) << 16 | low for at, low in enumerate(lows)]
    first = place * settings[Packing.STRIDE]
    row, pair, values = words[first : first + settings[Packing.LAST_WORD] + 1], 0, []
    for at in range(Packing.FIELDS, Packing.FIELDS + 2 * settings[Packing.LAST_FIELD] + 1, 2):
        bits, field = settings[at] | settings[at + 1] << 16, {}
        for name, width in FIELD.items():
            bits, field[name] = divmod(bits, 1 << width)
        if field["takes"]:
            pair = pair % (1 << PACKED_BITS) << PACKED_BITS | row.pop(0)
        value = (pair >> field["shift"]) % (1 << field["width"]) + field["base"]
        if not field["silent"]:
            values.append(settings[Packing.DICTIONARY + value] if field["coded"] else value)
    assert not row
    return np.array(values).astype(np.int16).tolist()


@st.composite
def tables(draw):
    """Columns that span anything from one value to all, with few distinct ones or many."""
    random, rows = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 90))
    columns = []
    for bits in draw(st.lists(st.integers(0, 16), min_size=2, max_size=7)):
        low = draw(st.integers(-(1 << 15), (1 << 15) - (1 << bits)))
        choices = low + random.integers(1 << bits, size=draw(st.sampled_from([2, 5, 500])))
        columns.append(random.choice(choices, rows))
    return np.column_stack(columns).astype(np.int16)


@given(tables(), st.integers(1, 5))
def test_packed_rows_and_windows_unpack_to_what_they_were(steps, window):
    window = min(window, len(steps))
    ends = range(window, len(steps) + 1)
    words = np.array(
        [[*steps[end - window : end, :-1].ravel(), steps[end - 1, -1]] for end in ends]
    )
    packed = pack(words.astype(np.int16), words.shape[1] - 1, overlapping=True)
    assert [unpacked(packed, place) for place in range(len(words))] == words.tolist()
    assert packed.size <= len(steps) * steps.shape[1]


def test_values_take_the_bits_that_they_need():
    random = np.random.default_rng(0)
    flags, levels = random.choice([-4096, 4096], (999, 9)), random.integers(300, 812, (999, 1))
    assert pack(np.hstack([flags, levels]).astype(np.int16), 9, overlapping=False).size == 999


@pytest.fixture
def values_sent(monkeypatch):
    """The words of each VALUES command."""
    counts, write = [], Link.write

    def counted(self, data):
        opcode, _, _, count = HEADER.unpack_from(data)
        counts.extend([count] * (opcode == Opcode.VALUES))
        write(self, data)

    monkeypatch.setattr(Link, "write", counted)
    return counts


def test_rows_that_just_fit_are_kept_and_more_are_streamed(values_sent):
    config = random_config(4)
    assert (config.keeps_rows, config.letters) == (True, 64)
    case, values = tiny_case(), np.random.default_rng(0).uniform(-1, 1, (65, 3)) > 0
    case = replace(case, epochs=case.epochs * 3)
    with strict_board(config) as board:
        for rows, words in (64, [64 + 8]), (65, [3 * 65] * 3):
            chosen = values[:rows].astype(np.float32)
            data = Patterns(2, chosen[:, :2], None, chosen[:, 2:])
            values_sent.clear()
            check_case(replace(case, data=data), Commands(Link(VirtualLine(board))))
            # The case's first outputs are streamed, with no targets.
            assert values_sent == [2 * rows, *words]


@pytest.mark.parametrize("engine", ["programmable", "pipeline"])
@pytest.mark.parametrize("kind", ["table", "series", "shuffled series"])
def test_the_data_is_sent_once_and_gives_the_same_weights(engine, kind, flowers, values_sent):
    job = (*flowers, "--hidden", 3)
    if kind != "table":
        # After its last window, a replay in order still has most of 512 places to pass over.
        levels = np.sin(np.arange(520) / 3).round(2)
        Path("wave.csv").write_text("\n".join(["level", *map(str, levels)]))
        job = "--data", "wave.csv", "--target", "level", "--series", "--window", 4, "--ahead", 1
        job += ("--hidden", 3, *["--shuffle"] * (kind != "series"))
    job += "--engine", engine, "--epochs", 3
    results = train(*job, backend="rtl"), train(*job)
    assert len(values_sent) == 1
    for key in "weights_sha256", "error":
        assert results[0][key] == results[1][key]


def test_a_pipeline_is_built_to_keep_its_runs_patterns(flowers):
    board, request = load_board("ulx3s-85f"), EngineRequest(network="4-3-3", cycles=4)
    kept = [replace(request, keep=keep).plan(board).kept_rows for keep in (None, 0, 90, 5000)]
    assert kept == [2048, 0, 2048, 8192]
    folder = train("--words", 1500, "--epochs", 0, "--engine", "pipeline")["out"]
    assert EngineRequest(Path(folder)).plan(board).letters == 16384
