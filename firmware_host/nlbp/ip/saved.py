"""Weights that a CPU has saved from an exported network, and their way back into a run folder."""

import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from nlbp.common.text import open_text
from nlbp.runs.files import load_run
from nlbp.runs.run import Run
from nlbp.runs.saving import save_run
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Integers
from nlbp_sim.backend import State
from nlbp_sim.generators import from_stream, to_stream

#: A save is 32-bit words: MAGIC, VERSION, `network_id`, the weights, and a checksum of all those.
MAGIC, VERSION = 0x7062_6C6E, 1
EXTRA_WORDS = 4
#: The checksum starts at zero. For each word it is multiplied by this, and the word is added.
CHECK_FACTOR = 0x0100_0193
_WORD = (1 << 32) - 1
#: Room for a word as text, with a C array's punctuation. A terminal's log may surround them.
_MOST_BYTES_PER_WORD = 64


def network_id(run: Run) -> int:
    topology = run.network.topology
    facts = *topology.sizes, topology.recurrent, topology.linear_output, run.formats.weight_bits
    # Saves of networks with neither have no word for these.
    extras = (topology.softmax, topology.skip) * (topology.softmax or topology.skip)
    narrow = run.rule.forward_bits + run.rule.activity_bits
    return zlib.crc32(np.array(facts + extras + narrow, "<u4").tobytes())


def bus_words(run: Run, codes: list[Integers]) -> Integers:
    """Weights as the register WEIGHT gives them: in the core's order, and in the step format."""
    pairs = zip(run.network.topology.matrices, codes, strict=True)
    finer = run.formats.step.fraction - run.formats.weight.fraction
    return np.concatenate([to_stream(*pair) for pair in pairs]) << finer


def checksum(words: list[int]) -> int:
    total = 0
    for word in words:
        total = (total * CHECK_FACTOR + word) & _WORD
    return total


def import_weights(
    run: Run | Path | str, saved: Path | str, out: Path | str, *, overwrite: bool = False
) -> Run:
    """Make the run folder `out`: the `run` that was exported, with the weights in `saved`.

    It replaces another run only with `overwrite`.
    """
    run, path = run if isinstance(run, Run) else load_run(run), Path(saved)
    matrices = run.network.topology.matrices
    sizes = [matrix.units * matrix.columns for matrix in matrices]
    words = _read(path, sum(sizes) + EXTRA_WORDS)
    _check(path, words, run, sum(sizes))
    codes = np.array(words[EXTRA_WORDS - 1 : -1], dtype=np.uint32).view(np.int32).astype(np.int64)
    pairs = zip(matrices, np.split(codes, np.cumsum(sizes)[:-1]), strict=True)
    state = State([run.formats.step.decode(from_stream(*pair)) for pair in pairs])
    return save_run(replace(run, state=state, floating=False, analog=None), out, overwrite)


def _read(path: Path, count: int) -> list[int]:
    """MAGIC, which comes first, shows how the rest is written."""
    limit = _MOST_BYTES_PER_WORD * count + (1 << 20)
    if path.stat().st_size > limit:
        raise NlbpError(f"{path} is far too long to be the {count:,} words of this network's save")
    content = path.read_bytes()
    for order in "<>":
        if content[:4] == np.array(MAGIC, f"{order}u4").tobytes() and b"\0" in content[4:8]:
            return np.frombuffer(content, f"{order}u4", len(content) // 4).tolist()
    with open_text(path, None, limit) as text:
        tokens = re.findall(r"-?\w+", text.read(limit).lower())
    for start, token in enumerate(tokens):
        for base, spelling in (10, f"{MAGIC}"), (16, f"{MAGIC:x}"), (16, f"{MAGIC:#x}"):
            if token == spelling:
                return [_number(path, each, base) for each in tokens[start : start + count]]
    raise NlbpError(
        f"{path} is not a save: it should hold the words that the header's save function wrote, "
        f"as bytes or as numbers, of which the first is {MAGIC:#x}"
    )


def _number(path: Path, token: str, base: int) -> int:
    try:
        return int(token, base) & _WORD
    except ValueError:
        raise NlbpError(f"{path} has {token[:20]!r} among its words, which is no number") from None


def _check(path: Path, words: list[int], run: Run, weights: int) -> None:
    if words[1:2] not in ([], [VERSION]):
        raise NlbpError(f"{path} has version {words[1]}, and this nlbp reads version {VERSION}")
    if words[2:3] not in ([], [network_id(run)]):
        raise NlbpError(
            f"{path} was saved from another network than this {run.network.topology} with "
            f"{run.formats.weight_bits}-bit weights: give the run that was exported. If the export "
            "narrowed it, `nlbp train --from` with the same flags and --epochs 0 makes that run"
        )
    if len(words) != weights + EXTRA_WORDS:
        raise NlbpError(
            f"{path} has {len(words):,} words, and a save has {weights + EXTRA_WORDS:,}"
        )
    if checksum(words[:-1]) != words[-1]:
        raise NlbpError(f"{path} is damaged: its words do not add up to its checksum")
