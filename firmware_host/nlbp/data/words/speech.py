"""Running text in; IPA and sound out."""

import logging
import re
import shutil
import subprocess
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nlbp.common.replacing import Purpose, beginning
from nlbp.common.text import some
from nlbp_hdl.errors import NlbpError

from .lexicon import Entry, normal_spelling
from .phonemes import LETTERS

log = logging.getLogger(__name__)

VOICE = "en-us"

#: About two hours of speech, and 300 MB of WAV.
MAX_SPOKEN_WORDS = 20_000

# espeak-ng cuts a long word or clause wherever its buffer ends, and spells out the remainder.
_WORD_PHONEMES = 24
_CLAUSE_PHONEMES = 60

_WAV_HEADER_BYTES = 44
#: A fifth of a second.
_PAUSE = bytes(2 * 22_050 // 5)


class _Spoken(NamedTuple):
    ipa: str
    espeak: str
    vowel: bool


#: The symbols that are one sound each.
_PHONES = {
    symbol: _Spoken(ipa, espeak, vowel)
    for vowel, symbols, ipas, espeaks in (
        (True, "aceiouxAE", "ɑ ɔ eɪ i oʊ u ə aɪ ɛ", "A: O: eI i: oU u: @ aI E"),
        (True, "IORUW@|^", "ɪ ɔɪ ɚ ʊ aʊ æ ɨ ʌ", "I OI 3 U aU a I V"),
        (False, "bdfghklmnprstvwz", "b d f ɡ h k l m n p ɹ s t v w z", None),
        (False, "yCDGJSTZ*", "j tʃ ð ŋ dʒ ʃ θ ʒ ʍ", "j tS D N dZ S T Z w"),
    )
    for symbol, ipa, espeak in zip(
        symbols, ipas.split(), espeaks.split() if espeaks else symbols, strict=True
    )
}
_STRESSED_R = _Spoken("ɝ", "3:", True)

#: The symbols that are two sounds, or none.
_COMPOUNDS = {"K": "kS", "Q": "kw", "X": "ks", "!": "ts", "#": "gz", "Y": "yu", "+": "wa"}
_COMPOUNDS |= {"L": "xl", "M": "xm", "N": "xn", "-": "", "_": "", ".": ""}

_LIGATURES = str.maketrans({"æ": "ae", "œ": "oe", "ß": "ss", "ø": "o", "ł": "l"})


def split_text(text: str) -> list[str]:
    """The words of running text, in lower case and without accents or punctuation.

    A hyphen parts words. Numbers and words in other scripts are left out, with a warning.
    """
    decomposed = normal_spelling(unicodedata.normalize("NFKD", text)).translate(_LIGATURES)
    plain = "".join(c for c in decomposed if unicodedata.category(c) not in ("Mn", "Cf"))
    words = re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)*|\d+", plain)
    if left_out := [word for word in words if word.lstrip(LETTERS)]:
        log.warning("left out %s: only the letters a to z can be pronounced", some(left_out))
    return [word for word in words if not word.lstrip(LETTERS)]


def _phones(entry: Entry) -> Iterator[tuple[int, _Spoken, str]]:
    """Each sound, with its letter's place and, for a stressed vowel, `1` or `2`."""
    waiting = ""  # a syllable's digit may stand on a silent letter before its vowel
    for place, (symbol, mark) in enumerate(zip(entry.phonemes, entry.stress, strict=True)):
        if mark != "<":
            waiting = mark if mark in "12" else ""
        for part in _COMPOUNDS.get(symbol, symbol):
            phone = _STRESSED_R if part == "R" and waiting else _PHONES[part]
            yield place, phone, waiting if phone.vowel else ""
            if phone.vowel:
                waiting = ""


def to_ipa(entry: Entry) -> str:
    """The pronunciation in IPA, with a stress mark before each stressed syllable."""
    pieces: list[str] = []
    syllable_start = 0
    for place, phone, stress in _phones(entry):
        if stress:
            pieces.insert(syllable_start, {"1": "ˈ", "2": "ˌ"}[stress])
        pieces.append(phone.ipa)
        if phone.vowel or (entry.stress[place] == "<" and syllable_start):
            syllable_start = len(pieces)
    return "".join(pieces)


def to_espeak(entries: Sequence[Entry]) -> str:
    """Input for espeak-ng: its own phoneme names in double brackets, a clause to a line."""
    clauses: list[list[str]] = [[]]
    length = 0
    for entry in entries:
        names = [
            {"1": "'", "2": ",", "": ""}[stress] + phone.espeak
            for _, phone, stress in _phones(entry)
        ]
        for start in range(0, len(names), _WORD_PHONEMES):
            word = names[start : start + _WORD_PHONEMES]
            if length + len(word) > _CLAUSE_PHONEMES:
                clauses.append([])
                length = 0
            # The bars keep neighbours such as t and S from being read as one name.
            clauses[-1].append(f"[[{'|'.join(word)}]]")
            length += len(word)
    return " ,\n".join(" ".join(clause) for clause in clauses)


def _is_speech(path: Path) -> bool:
    """espeak-ng's form of WAV, with the pause that it ends in. No recording is as silent."""
    if not beginning(rb'(?s)RIFF....WAVEfmt \x10\0\0\0\x01\0\x01\0"V\0\0')(path):
        return False
    sound = path.read_bytes()[_WAV_HEADER_BYTES:]
    return sound.endswith(_PAUSE) and any(sound)


SPEECH = Purpose("speech that nlbp made", _is_speech)


def speak(entries: Sequence[Entry]) -> bytes:
    """The pronunciations as a WAV file. Only phonemes reach espeak-ng, never spellings."""
    if len(entries) > MAX_SPOKEN_WORDS:
        raise NlbpError(
            f"{len(entries):,} words are over the limit of {MAX_SPOKEN_WORDS:,} to speak"
        )
    if not (phonemes := to_espeak(entries)):
        raise NlbpError("there is nothing to speak: every letter is silent")
    if not (program := shutil.which("espeak-ng")):
        raise NlbpError("speech needs espeak-ng on the PATH (Debian: apt install espeak-ng)")
    with tempfile.TemporaryDirectory() as folder:
        # espeak-ng reports success when it cannot write, and leaves a pipe's WAV without a length.
        wav = Path(folder) / "speech.wav"
        command = [program, "-v", VOICE, "--stdin", "-w", str(wav)]
        result = subprocess.run(command, input=phonemes + "\n", capture_output=True, text=True)
        if result.returncode or not wav.exists():
            raise NlbpError(f"espeak-ng failed: {result.stderr.strip()}")
        return wav.read_bytes()
