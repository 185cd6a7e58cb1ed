"""Words to patterns, and a network's outputs back to pronunciations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp_hdl.errors import NlbpError
from nlbp_sim.patterns import Text

from .lexicon import Entry, normal_spelling
from .phonemes import LETTERS, PHONEME_CODES, PHONEMES, STRESS_CODES, STRESSES

MAX_WINDOW = 15
_ALPHABET = len(LETTERS) + 1


class Score(NamedTuple):
    """The share of letters that the best guess gets right."""

    phonemes: float
    stress: float


@dataclass(frozen=True)
class Coding:
    """A window of one-hot letters in; the middle letter's phoneme and stress out.

    The phoneme is 21 articulatory features, or one output per symbol. The 5 stress features
    follow. Targets are `high` where a feature is present and `low` elsewhere.
    """

    window: int = 7
    outputs: Literal["features", "one-hot"] = "features"
    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.window not in range(1, MAX_WINDOW + 1, 2):
            raise NlbpError(f"the window must be odd, from 1 to {MAX_WINDOW}, not {self.window}")
        if self.outputs not in ("features", "one-hot"):
            raise NlbpError(f"outputs must be 'features' or 'one-hot', not {self.outputs!r}")
        if not self.low < self.high:
            raise NlbpError(f"the low target {self.low} must be below the high one, {self.high}")

    @property
    def inputs(self) -> int:
        return self.window * _ALPHABET

    @property
    def output_count(self) -> int:
        return self._phoneme_codes.shape[1] + STRESS_CODES.shape[1]

    def encode(self, entries: Sequence[Entry]) -> Text:
        """One pattern for each letter, with its targets."""
        return self._text(
            [entry.word for entry in entries],
            _numbers("".join(entry.phonemes for entry in entries), PHONEMES),
            _numbers("".join(entry.stress for entry in entries), STRESSES),
        )

    def encode_words(self, words: Sequence[str]) -> Text:
        """Patterns to predict from. Their targets mean nothing."""
        spellings = [normal_spelling(word) for word in words]
        for word, spelling in zip(words, spellings, strict=True):
            if not word:
                raise NlbpError("cannot pronounce an empty word")
            if unknown := spelling.lstrip(LETTERS):
                raise NlbpError(
                    f"cannot pronounce {unknown[0]!r} in {word!r}: "
                    "a word holds the letters a to z, apostrophes and hyphens"
                )
        zeros = np.zeros(sum(map(len, words)), dtype=np.uint8)
        return self._text(spellings, zeros, zeros)

    def decode(self, words: Sequence[str], outputs: ArrayLike) -> list[Entry]:
        """The best guess at each word, from outputs of shape (letters, output_count)."""
        edges = [0, *accumulate(map(len, words))]
        phoneme_numbers, stress_numbers = self._best_guess(outputs, edges[-1])
        phonemes, stress = _symbols(phoneme_numbers, PHONEMES), _symbols(stress_numbers, STRESSES)
        return [
            Entry(normal_spelling(word), phonemes[start:end], stress[start:end])
            for word, start, end in zip(words, edges, edges[1:], strict=False)
        ]

    def score(self, text: Text, outputs: ArrayLike) -> Score:
        phonemes, stresses = self._best_guess(outputs, len(text))
        return Score(
            phonemes=float(np.mean(phonemes == text.phonemes)),
            stress=float(np.mean(stresses == text.stresses)),
        )

    @property
    def _phoneme_codes(self) -> NDArray[np.bool_]:
        return PHONEME_CODES if self.outputs == "features" else np.eye(len(PHONEMES), dtype=bool)

    def _text(
        self, words: list[str], phonemes: NDArray[np.uint8], stresses: NDArray[np.uint8]
    ) -> Text:
        if not words:
            raise NlbpError("there are no words")
        starts = np.zeros(len(phonemes), dtype=bool)
        starts[[0, *accumulate(map(len, words[:-1]))]] = True
        stress_codes = np.pad(STRESS_CODES, ((0, len(PHONEMES) - len(STRESSES)), (0, 0)))
        return Text(
            letters=_numbers("".join(words), " " + LETTERS),
            starts=starts,
            phonemes=phonemes,
            stresses=stresses,
            book=np.hstack([self._phoneme_codes, stress_codes]),
            split=self._phoneme_codes.shape[1],
            window=self.window,
            alphabet=_ALPHABET,
            low=self.low,
            high=self.high,
        )

    def _best_guess(
        self, outputs: ArrayLike, letters: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        shares = (np.asarray(outputs, dtype=np.float64) - self.low) / (self.high - self.low)
        if shares.shape != (letters, self.output_count):
            raise ValueError(f"outputs are {shares.shape}, not {(letters, self.output_count)}")
        split = self._phoneme_codes.shape[1]
        return (
            _smallest_angle(shares[:, :split], self._phoneme_codes),
            _smallest_angle(shares[:, split:], STRESS_CODES),
        )


def _smallest_angle(vectors: NDArray[np.float64], codes: NDArray[np.bool_]) -> NDArray[np.intp]:
    # A vector's own length is the same for every code, so only the codes need unit length.
    return np.argmax(vectors @ codes.T / np.sqrt(codes.sum(axis=1)), axis=1)


def _numbers(text: str, symbols: str) -> NDArray[np.uint8]:
    table = bytes.maketrans(symbols.encode(), bytes(range(len(symbols))))
    return np.frombuffer(bytearray(text.encode().translate(table)), dtype=np.uint8)


def _symbols(numbers: NDArray[np.intp], symbols: str) -> str:
    return np.frombuffer(symbols.encode(), dtype=np.uint8)[numbers].tobytes().decode()
