"""Lexicons in the format of nettalk.data, and lists of words."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nlbp.common.text import open_text, some
from nlbp.common.writing import write_whole
from nlbp_hdl.errors import NlbpError

from .phonemes import LETTERS, PHONEMES, STRESSES

log = logging.getLogger(__name__)

EMBEDDED_LEXICON = Path(__file__).parent / "embedded" / "lexicon.data"

#: Over ten times CMUdict, which is the largest lexicon in common use.
MAX_FILE_BYTES = 64 << 20

_FIELD = re.compile(r'[^\s,;"]+')


@dataclass(frozen=True)
class Entry:
    """A word, with one phoneme and one stress symbol for each letter."""

    word: str
    phonemes: str
    stress: str

    def __post_init__(self) -> None:
        if not 0 < len(self.word) == len(self.phonemes) == len(self.stress):
            raise NlbpError(f"{self.word!r} needs one phoneme and one stress symbol per letter")
        for kind, text, known in (
            ("letter", self.word, LETTERS),
            ("phoneme", self.phonemes, PHONEMES),
            ("stress symbol", self.stress, STRESSES),
        ):
            if unknown := text.lstrip(known):
                raise NlbpError(f"unknown {kind} {unknown[0]!r} in {text!r} (known: {known})")


def read_lines(path: Path | str, encoding: str | None = None) -> list[str]:
    """The lines of a lexicon, dictionary or word list."""
    with open_text(Path(path), encoding, MAX_FILE_BYTES) as file:
        text = file.read(MAX_FILE_BYTES)
    if not text.strip():
        raise NlbpError(f"{path} is empty")
    return text.split("\n")


def read_lexicon(path: Path | str, encoding: str | None = None) -> list[Entry]:
    """Read rows of word, phonemes and stress. Where a word repeats, the first row counts.

    A malformed row is skipped with a warning, because the real corpus has one.
    """
    entries: dict[str, Entry] = {}
    malformed: list[str] = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        fields = _FIELD.findall(line)
        if not fields or fields[0].startswith("#"):
            continue
        if not entries and len(fields) == 1 and re.fullmatch("-{3,}", fields[0]):
            malformed.clear()  # a rule ends the notice
        elif len(fields) in (3, 4) and len(fields[0]) == len(fields[1]) == len(fields[2]):
            try:
                entry = Entry(normal_spelling(fields[0]), fields[1], fields[2])
            except NlbpError as error:
                raise NlbpError(f"{path}, line {number}: {error}") from None
            entries.setdefault(entry.word, entry)
        else:
            malformed.append(f"line {number} ({fields[0][:30]!r})")

    rule = "a row holds a word, its phonemes and its stress, all of one length"
    if len(malformed) > len(entries):
        raise NlbpError(
            f"{path} is not a lexicon: {rule}. Malformed: {some(malformed)}. "
            "A table needs --target, and a CMUdict file needs `nlbp data align`."
        )
    if not entries:
        raise NlbpError(f"{path} is empty: it holds no words")
    if malformed:
        log.warning("%s: skipped malformed %s: %s", path, some(malformed), rule)
    return list(entries.values())


def embedded_lexicon() -> list[Entry]:
    """The lexicon that comes with the package, common words first."""
    return read_lexicon(EMBEDDED_LEXICON)


def write_lexicon(path: Path | str, entries: Iterable[Entry], notice: str = "") -> None:
    """Write the format of nettalk.data, with no word flagged as foreign or irregular."""
    lines = [f"# {line}".rstrip() for line in notice.splitlines()]
    lines += [f"{entry.word}\t{entry.phonemes}\t{entry.stress}\t0" for entry in entries]
    write_whole(path, ("\n".join(lines) + "\n").encode())


def normal_spelling(word: str) -> str:
    """Lower case, with the apostrophe that lexicons use."""
    return word.lower().replace("’", "'")


def read_word_list(path: Path | str, encoding: str | None = None) -> list[str]:
    """Read distinct words, in order: nettalk.list, or words apart by lines, spaces or commas.

    Ranks, counts, bullets, `#` comments and headings that end in a colon are left out.
    """
    lines = [line.partition("#")[0].strip() for line in read_lines(path, encoding)]
    lines = [line for line in lines if line and not line.endswith(":")]
    opening = [number for number, line in enumerate(lines) if line.startswith("(")]
    if len(opening) == 1 and lines[-1].endswith(")"):
        lines = lines[opening[0] :]  # nettalk.list has a note above its one bracketed list

    rows = [re.findall(r"[^\W_]+(?:['-][^\W_]+)*", normal_spelling(line)) for line in lines]
    rows = [words for row in rows if (words := [word for word in row if not word.isdigit()])]
    if len(rows) > 3 and len(rows[0]) > 1 and all(len(row) == 1 for row in rows[1:]):
        log.warning("%s: took %r for a title", path, " ".join(rows.pop(0)))
    if not rows:
        raise NlbpError(f"{path} is empty: it holds no words")
    return list(dict.fromkeys(word for row in rows for word in row))


def choose_words(entries: Iterable[Entry], words: Iterable[str]) -> list[Entry]:
    """The entries of `words`, in that order. Words that the lexicon lacks get a warning."""
    by_word = {entry.word: entry for entry in reversed(list(entries))}
    wanted = list(dict.fromkeys(map(normal_spelling, words)))
    missing = [word for word in wanted if word not in by_word]
    if len(missing) == len(wanted):
        raise NlbpError(f"the lexicon has none of the chosen words ({some(missing)})")
    if missing:
        log.warning("the lexicon lacks %d of the chosen words: %s", len(missing), some(missing))
    return [by_word[word] for word in wanted if word in by_word]
