"""NetTalk's symbols and their features, after Sejnowski and Rosenberg (1987), Appendix A.

The order of the symbols and of the features numbers a trained network's inputs and outputs, so
it must not change.
"""

import numpy as np
from numpy.typing import NDArray

#: Letter i is input i + 1 of its place in the window. Input 0 is the blank.
LETTERS = "abcdefghijklmnopqrstuvwxyz'-"
PHONEMES = "abcdefghiklmnoprstuvwxyzACDEGIJKLMNOQRSTUWXYZ@!#*|^+-_."
STRESSES = "><012-"

#: The phoneme of a letter that makes no sound of its own.
SILENT = "-"

#: Each articulatory feature, with the phonemes that have it. For a vowel, the six places mean
#: front to back.
PHONEME_FEATURES = {
    "labial": "bfimpvwEIQY!*|",
    "dental": "elADEMTXY@!|",
    "alveolar": "dnstzALOXY*^",
    "palatal": "arxyCJKNOSWZ#+",
    "velar": "cgkGKQRUW#",
    "glottal": "hou",
    "stop": "bdgkptQ",
    "nasal": "mnGMN",
    "fricative": "fsvzDKSTZ",
    "affricative": "CJKQX!#",
    "glide": "hwy*",
    "liquid": "lrLR",
    "voiced": "bdglmnrvwyzDGJLMNQRZ#*",
    "tensed": "aeiouAOWY+",
    "high": "iuIUWY|",
    "medium": "ceoxAEOW+",
    "low": "a@*^",
    "silent": "-",
    "elide": "-_",
    "pause": "_.",
    "full stop": ".",
}

STRESS_FEATURES = {
    "right": ">-",
    "left": "<-",
    "strong": "12",
    "weak": "01",
    "boundary": "-",
}


def _codes(symbols: str, features: dict[str, str]) -> NDArray[np.bool_]:
    return np.array([[symbol in having for having in features.values()] for symbol in symbols])


#: (symbols, features).
PHONEME_CODES = _codes(PHONEMES, PHONEME_FEATURES)
STRESS_CODES = _codes(STRESSES, STRESS_FEATURES)
