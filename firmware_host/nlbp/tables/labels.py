"""Labels as people type them: `healthy`, `Healthy`, `healthy.` and `ｈｅａｌｔｈｙ`."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nlbp.tables.table import unquoted

#: A spelling is rare beside one that has this many times its rows.
_RARE = 4
#: Case often has a meaning in a label this short, as in `aa` and `AA`, so it must be rarer.
_SHORT, _RARE_IF_SHORT, _FEW_ROWS = 2, 50, 2


def _plain(label: str) -> str:
    """Without what never has a meaning: width, runs of spaces, quotes and a closing full stop."""
    text = unquoted(" ".join(unicodedata.normalize("NFKC", label).split()))
    return text.rstrip(".。 ") or text


def loose(label: str) -> str:
    """What is left of a label when letter case and spaces do not count either."""
    return _plain(label).casefold().replace(" ", "")


class Labels:
    """Finds the label that a spelling means: the nearest, if only one is that near."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._exact = {label: place for place, label in enumerate(labels)}
        self._loose: dict[str, list[int]] = defaultdict(list)
        for place, label in enumerate(labels):
            self._loose[loose(label)].append(place)

    @property
    def alike(self) -> list[str]:
        """The labels that differ from another only in case or spaces."""
        return [self._labels[at] for near in self._loose.values() if len(near) > 1 for at in near]

    def place(self, spelling: str) -> int:
        """-1 if it means none."""
        if spelling in self._exact:
            return self._exact[spelling]
        near = self._loose.get(loose(spelling), [])
        if len(near) > 1:
            near = [place for place in near if _plain(self._labels[place]) == _plain(spelling)]
        return near[0] if len(near) == 1 else -1


def own_labels(counts: Mapping[str, int]) -> set[str]:
    """Of spellings and their counts of rows, those that are no slip for another."""
    families: dict[str, list[str]] = defaultdict(list)
    for spelling in sorted(counts, key=lambda each: (-counts[each], len(each), each)):
        families[loose(spelling)].append(spelling)
    own: set[str] = set()
    for key, (commonest, *others) in families.items():
        kept = {_plain(commonest): commonest}
        for spelling in others:
            rare = _RARE_IF_SHORT if len(key) <= _SHORT and counts[spelling] > _FEW_ROWS else _RARE
            # Beside two common spellings, a third could mean either.
            if len(kept) > 1 or rare * counts[spelling] > counts[commonest]:
                kept.setdefault(_plain(spelling), spelling)
        own.update(kept.values())
    return own
