"""Choose and align the words of the embedded lexicon."""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nlbp.common.replacing import Purpose, beginning

from .align import align, read_cmudict
from .lexicon import EMBEDDED_LEXICON, Entry, read_lines, write_lexicon

WORD_COUNT = 20_000

#: SCOWL's sizes, from its commonest words to those of a small dictionary.
_SCOWL_SIZES = (10, 20, 35)

# No names, abbreviations, possessives or lone letters.
_ORDINARY = re.compile(r"a|(?=.*[aeiouy])([a-z]{2,}|[a-z]+'(t|d|ll|re|ve))")

_NOTICE = """\
The embedded lexicon of nlbp: word, phonemes, stress, flag. Made by `nlbp data rebuild`.
Pronunciations: CMUdict, Copyright (C) 1993-2015 Carnegie Mellon University (LICENSE.cmudict).
Choice of words: SCOWL, Copyright 2000-2011 by Kevin Atkinson and others (LICENSE.scowl)."""
_LEXICON = Purpose("the embedded lexicon", beginning(b"# The embedded lexicon of nlbp"))


def rebuild_lexicon(cmudict: Path, scowl: Path, out: Path, overwrite: bool = False) -> list[Entry]:
    """Write the lexicon from cmudict.dict and the folder of SCOWL's word lists."""
    _LEXICON.check(out, overwrite)
    pronunciations = read_cmudict(cmudict)
    aligned = (
        align(word, pronunciations[word]) for word in _words(scowl) if word in pronunciations
    )
    entries = list(islice(filter(None, aligned), WORD_COUNT))
    write_lexicon(out, entries, _NOTICE)
    return entries


def _words(scowl: Path) -> Iterator[str]:
    lines = read_lines(EMBEDDED_LEXICON.with_name("excluded.txt"))
    excluded = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    seen: set[str] = set()
    for size in _SCOWL_SIZES:
        paths = [scowl / f"{spelling}-words.{size}" for spelling in ("english", "american")]
        words = {word for path in paths for word in read_lines(path)} - seen
        seen |= words
        # Within a size SCOWL is alphabetical. A hash shuffles it alike on every Python.
        for word in sorted(words, key=lambda word: hashlib.sha256(word.encode()).digest()):
            if _ORDINARY.fullmatch(word) and not excluded.fullmatch(word):
                yield word
