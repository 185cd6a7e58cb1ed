"""Align CMUdict's pronunciations with their spellings, one symbol to a letter.

A network can only learn an alignment that is consistent: `ea` must not carry its vowel on the e
in one word and on the a in the next. So each sound ranks the letters that can spell it, and a word
takes the alignment with the least total rank. No word's result depends on the rest of the file.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from nlbp.common.text import some
from nlbp_hdl.errors import NlbpError

from .lexicon import Entry, normal_spelling, read_lines
from .phonemes import LETTERS, SILENT

log = logging.getLogger(__name__)

MAX_WORD_LETTERS = 100
_FAULTY_SHARE = 0.01
_COMMENT = re.compile(r"^\s*(;;;|##|#\s).*|\s#.*")

#: ARPAbet phones: NetTalk's symbol, and the letters that can carry it, best first.
_VOWELS = {
    "AA": ("a", "aoeiu"),
    "AE": ("@", "aieou"),
    "AH": ("^", "oaueiy'"),
    "AO": ("c", "oaue"),
    "AW": ("W", "oau"),
    "AY": ("A", "iyeau"),
    "EH": ("E", "eaiuoy"),
    "ER": ("R", "r"),
    "EY": ("e", "aeiuy"),
    "IH": ("I", "ieyauo'"),
    "IY": ("i", "eiyaoj"),
    "OW": ("o", "oaeu"),
    "OY": ("O", "oeua"),
    "UH": ("U", "uoe"),
    "UW": ("u", "uoewi"),
}
_CONSONANTS = {
    "B": ("b", "b"),
    "CH": ("C", "cts"),
    "D": ("d", "dt"),
    "DH": ("D", "t"),
    "F": ("f", "fpgvw"),
    "G": ("g", "gxc"),
    "HH": ("h", "hjgx"),
    "JH": ("J", "jgd"),
    "K": ("k", "ckqxg"),
    "L": ("l", "l"),
    "M": ("m", "mn"),
    "N": ("n", "nm"),
    "NG": ("G", "n"),
    "P": ("p", "pb"),
    "R": ("r", "r"),
    "S": ("s", "sczx"),
    "SH": ("S", "sctxz"),
    "T": ("t", "tdz"),
    "TH": ("T", "th"),
    "V": ("v", "vfwp"),
    "W": ("w", "wuo"),
    "Y": ("y", "yijleu"),
    "Z": ("z", "zsxc"),
    "ZH": ("Z", "szgjt"),
}
_PHONES = _VOWELS | _CONSONANTS
_SCHWA = "x"

#: Two phones on one letter: the symbol, the letters, and the rank of the first of those.
_PAIRS = {
    ("K", "S"): ("X", "x", 0),
    ("G", "Z"): ("#", "x", 0),
    ("K", "SH"): ("K", "x", 0),
    ("T", "S"): ("!", "z", 3),
    ("K", "W"): ("Q", "q", 9),
    ("Y", "UW"): ("Y", "ue", 1),
    # NetTalk has no symbol of their own for the next four: pure, regular, usual, one.
    ("Y", "UH"): ("Y", "u", 1),
    ("Y", "AH"): ("Y", "u", 1),
    ("AH", "W"): ("u", "u", 0),
    ("W", "AH"): ("+", "o", 9),
    ("W", "AA"): ("+", "o", 1),
    # A consonant is a syllable only where no letter is free for the vowel: table, prism.
    ("AH", "L"): ("L", "l", 9),
    ("AH", "M"): ("M", "m", 9),
    ("AH", "N"): ("N", "n", 9),
}

#: The consonants that can begin an English syllable, in NetTalk's symbols.
_ONSET = re.compile(r"(s?[pk][lr]|s?[tk]w|s?tr|[bgf][lr]|[dTS]r|[dg]w|s[ptk]|[^GXK#])$")


class _Phone(NamedTuple):
    name: str
    #: 0, 1 or 2 for a vowel, and empty for a consonant.
    stress: str


class _Sound(NamedTuple):
    """What one letter carries."""

    symbol: str
    stress: str = ""


def align(word: str, phones: Sequence[str]) -> Entry | None:
    """Align a word with phones such as `K AE1 T`. None if its letters cannot spell them."""
    parsed = [_parse_phone(phone) for phone in phones]
    word = normal_spelling(word)
    if word.lstrip(LETTERS) or not 0 < len(parsed) <= 2 * len(word) <= 2 * MAX_WORD_LETTERS:
        return None

    # For each count of phones spelt so far: the least rank, and the sounds that reach it.
    best: dict[int, tuple[int, tuple[_Sound, ...]]] = {0: (0, ())}
    for letter in word:
        # Silence is entered first and so wins ties: of `ll`, the first letter sounds.
        following = {done: (rank, (*path, _Sound(SILENT))) for done, (rank, path) in best.items()}
        for done, (rank, path) in best.items():
            for count, cost, sound in _readings(letter, parsed[done : done + 2]):
                if done + count not in following or rank + cost < following[done + count][0]:
                    following[done + count] = (rank + cost, (*path, sound))
        best = following
    if len(parsed) not in best:
        return None
    sounds = best[len(parsed)][1]
    return Entry(word, "".join(sound.symbol for sound in sounds), _mark_stress(word, sounds))


def _parse_phone(text: str) -> _Phone:
    name, stress = (text[:-1].upper(), text[-1]) if text[-1] in "012" else (text.upper(), "")
    if name in _VOWELS and not stress:
        raise NlbpError(f"the vowel {text!r} needs its stress, 0, 1 or 2")
    if name not in (_VOWELS if stress else _CONSONANTS):
        raise NlbpError(f"unknown phone {text!r}: CMUdict's look like K AE1 T")
    return _Phone(name, stress)


def _readings(letter: str, phones: list[_Phone]) -> Iterator[tuple[int, int, _Sound]]:
    """How a letter can spell the first one or two phones: their count, the rank, the sound."""
    if not phones:
        return
    first = phones[0]
    symbol, letters = _PHONES[first.name]
    if letter in letters:
        symbol = _SCHWA if first == ("AH", "0") else symbol
        yield 1, letters.index(letter), _Sound(symbol, first.stress)
    if pair := _PAIRS.get((first.name, phones[-1].name)):
        symbol, letters, rank = pair
        if letter in letters:
            yield 2, rank + letters.index(letter), _Sound(symbol, first.stress or phones[1].stress)


def _mark_stress(word: str, sounds: Sequence[_Sound]) -> str:
    """A digit on each syllable's nucleus, `>` before it and `<` after it."""
    nuclei = [place for place, sound in enumerate(sounds) if sound.stress]
    marks = [sound.stress or "<" for sound in sounds]
    for previous, nucleus in pairwise([-1, *nuclei]):
        start = nucleus
        if sounds[nucleus].symbol == "R":  # the nucleus of `her` begins at the silent e
            while (
                start - 1 > previous
                and sounds[start - 1].symbol == SILENT
                and word[start - 1] in "aeiouy"
            ):
                start -= 1
            if 0 <= previous == start - 1 and start < nucleus:
                start = nucleus - 1  # but in `player` the y belongs to the vowel before
            marks[nucleus], marks[start] = "<", sounds[nucleus].stress

        # A syllable takes as many of the consonants before it as can begin one.
        spoken = [p for p in range(previous + 1, start) if sounds[p].symbol != SILENT]
        onset = _ONSET.search("".join(sounds[place].symbol for place in spoken))
        first = 0 if previous < 0 else spoken[onset.start()] if onset else start
        marks[first:start] = ">" * (start - first)
    return "".join(marks)


def read_cmudict(path: Path | str, encoding: str | None = None) -> dict[str, list[str]]:
    """Each word's first pronunciation, from lines such as `cat K AE1 T`.

    A few faulty lines are skipped with a warning, because some releases have them.
    """
    pronunciations: dict[str, list[str]] = {}
    faults: list[str] = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (fields := _COMMENT.sub("", line).split()):
            continue
        word, *phones = fields
        if phones[:1] and phones[0].strip("()").isdigit():
            del phones[0]  # NLTK's copy numbers each word's pronunciations
        try:
            if not phones:
                raise NlbpError(f"{word[:30]!r} has no phones: a line looks like `cat K AE1 T`")
            for phone in phones:
                _parse_phone(phone)
        except NlbpError as error:
            # `#HASH-MARK` is a word, but `#Date: 1995` is a comment.
            faults += [f"line {number}: {error}"] * (word[0] not in "#;")
            continue
        pronunciations.setdefault(normal_spelling(re.sub(r"\(\d+\)$", "", word)), phones)
    if len(faults) > _FAULTY_SHARE * len(pronunciations):
        raise NlbpError(f"{path}, {faults[0]}")
    if faults:
        log.warning("%s: skipped %d faulty lines: %s", path, len(faults), some(faults))
    if not pronunciations:
        raise NlbpError(f"{path} is empty: it holds no words")
    return pronunciations


def align_file(path: Path | str, encoding: str | None = None) -> tuple[list[Entry], list[str]]:
    """Align a file in CMUdict's format. Returns the entries, and the words left out."""
    aligned = {word: align(word, phones) for word, phones in read_cmudict(path, encoding).items()}
    entries = [entry for entry in aligned.values() if entry]
    skipped = [word for word, entry in aligned.items() if not entry]
    if not entries:
        raise NlbpError(f"{path}: no word's letters spell its phones ({some(skipped)})")
    if skipped:
        log.warning("left out %d whose letters do not spell them: %s", len(skipped), some(skipped))
    return entries, skipped
