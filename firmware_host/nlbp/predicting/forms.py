"""Predictions as lines of text, and as a CSV file."""

import codecs
import csv
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from nlbp.common.replacing import Purpose, head
from nlbp.tables import write_predictions

_BEFORE_THE_NUMBERS = "label", "file", "row", "outside", "reconstruction_error"
_ROWS_TO_RECOGNISE = 50
#: A value that we computed is seldom shorter, and one that was measured seldom as long.
_COMPUTED_LENGTH = 9


def as_line(prediction: dict[str, Any]) -> str:
    rest = [cell for key, cell in prediction.items() if key not in ("scores", "values", "outside")]
    cells = [
        "null" if c is None else str(c) for c in (*prediction.get("values", {}).values(), *rest)
    ]
    if outside := prediction.get("outside"):
        cells.append(f"outside: {', '.join(outside)}")
    return "\t".join(cells)


def save(path: Path, predictions: list[dict[str, Any]], beside: dict[str, list[str]]) -> None:
    """The column `outside` is there only if it has something to say."""
    if any(each.get("outside") for each in predictions):
        rows = (each | {"outside": ", ".join(each["outside"])} for each in predictions)
    else:
        rows = ({k: v for k, v in each.items() if k != "outside"} for each in predictions)
    write_predictions(path, rows, beside)


def _holds_predictions(path: Path) -> bool:
    """By our header, and by numbers as Python spells them, which a spreadsheet's saving undoes."""
    if not head(path).startswith(codecs.BOM_UTF8):
        return False
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            names, *rows = islice(csv.reader(file), _ROWS_TO_RECOGNISE)
        if names[:3] == ["word", "phonemes", "stress"]:
            return True
        name = next(dropwhile(_BEFORE_THE_NUMBERS.__contains__, names))
        cells = [cell for row in rows if (cell := row[names.index(name)])]
        if any(cell != repr(float(cell)) for cell in cells):
            return False
    except (csv.Error, ValueError, IndexError, StopIteration):
        return False
    if names[0] == "label":
        return name.startswith("score_")
    computed = any(len(cell) >= _COMPUTED_LENGTH for cell in cells)
    return name.partition("_")[0] == "value" and (computed or (not cells and "outside" in names))


PREDICTIONS = Purpose("a file of nlbp's predictions", _holds_predictions)
