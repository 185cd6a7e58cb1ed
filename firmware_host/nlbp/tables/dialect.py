"""What parts the cells of a text file. A space stands for any run of spaces and tabs."""

import re
from collections.abc import Callable, Sequence

from nlbp.tables.numbers import possible_marks
from nlbp.tables.reading import Reading
from nlbp.tables.table import is_missing, listed
from nlbp_hdl.errors import NlbpError

_MARKS = "\t;|,"
_LINES, _CHARACTERS = 50, 100_000
#: A separator stands in nearly every line, and a mark that is only text does not.
_NEARLY_AS_MANY = 0.8


def find_separator(source: str, lines: list[str], reading: Reading) -> str:
    """From a file's first lines that are not blank."""
    if reading.separator:
        return reading.separator
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-/:-@|~])"?', lines[0])):
        return declared[1]
    lines = [line for line in lines if not line.startswith(("# ", "% "))] or lines or [""]
    # An instrument's settings may stand above the table, but the later lines are its own.
    later = lines[len(lines) // 2 :][-max(1, min(_LINES, _CHARACTERS // len(lines[-1] + " "))) :]
    first, *bare = (re.sub(r'"[^"]*"', '""', line) for line in (lines[0], *later))
    counts = {mark: sum(mark in line for line in bare) for mark in _MARKS}
    least = max(len(bare) / 2, _NEARLY_AS_MANY * max(counts.values()))
    marks = [mark for mark in _MARKS if counts[mark] > least]

    if marks == [","] and _most(bare, possible_marks):
        # `1,5` is one number only below a single name.
        names = [line for line in lines[: len(lines) // 2 + 1] if not possible_marks(line)]
        alone = bool(names) and "," not in names[-1] and not reading.curve
        return ";" if alone or reading.decimal == "," else ","
    if "," in marks and _commas_are_decimal(first, bare, marks[:-1]):
        marks.remove(",")
    if not marks:
        lone = next((mark for mark in _MARKS if mark in first), ";" if counts[","] else ",")
        return " " if _is_spaced(first, bare) else lone
    if marks == ["\t"] and _tabs_only_align(bare):
        return " "
    return marks[0] if len(marks) == 1 else _most_consistent(source, lines, later, marks, reading)


def semicolons_only_close(lines: list[str]) -> bool:
    """Some loggers end each row with one, and Excel pads a file of commas with them."""

    def closed(line: str) -> bool:
        cells, mark, rest = line.partition(";")
        return bool(mark and not rest.strip("; ") and not possible_marks(cells))

    # Only a row that is glued to the next has one within.
    within = [line for line in lines if ";" in line.rstrip("; ")]
    return _most(lines, closed) and lines[0] not in within and len(within) <= len(lines) / _LINES


def _most_consistent(
    source: str, lines: list[str], later: list[str], marks: list[str], reading: Reading
) -> str:
    from clevercsv import Detector  # slow to load, and most files leave no choice

    sample = "\n".join([lines[0], *later])
    dialect = Detector().detect(sample, delimiters=marks, method="consistency")
    # The first line may be a title, but if it has just one of the marks, that one must win.
    above = [mark for mark in marks if mark in lines[0]]
    fits = len(above) == 1 and lines[0].count(above[0]) == later[-1].count(above[0])
    if dialect and dialect.delimiter in (above if fits else marks):
        return str(dialect.delimiter)
    raise NlbpError(
        f"{source}: any of {listed(marks)} could part its cells: {reading.remedy('--separator')}"
    )


def _most(lines: Sequence[str], holds: Callable[[str], object]) -> bool:
    return 2 * sum(bool(holds(line)) for line in lines) > len(lines)


def _commas_are_decimal(first: str, lines: list[str], others: list[str]) -> bool:
    """Whether commas stand only within numbers, once other marks or spaces have parted cells."""
    if not others and len(first.split()) == 1 and first.count(",") == lines[-1].count(","):
        return False  # `pump 1,2` below `name,count`

    def within_numbers(line: str) -> bool:
        cells = re.split(f"[{''.join(others)}]", line) if others else line.split()
        return all(possible_marks(c) and c.strip()[-1] != "," for c in cells if "," in c)

    return _most(lines, within_numbers)


def _tabs_only_align(lines: list[str]) -> bool:
    """Whether spaces part numbers too, or the count of tabs varies while that of cells does not."""

    def holds_several(cell: str) -> bool:
        parts = cell.split()
        numbers = all(possible_marks(part) or is_missing(part) for part in parts)
        return len(parts) > 1 and numbers and not possible_marks(cell)

    if _most(lines, lambda line: any(map(holds_several, line.split("\t")))):
        return True
    tabs = {line.strip().count("\t") for line in lines}
    padded = len({line.count("\t") for line in lines}) > 1
    return padded and len(tabs) > 1 and len({len(line.split()) for line in lines}) == 1


def _is_spaced(first: str, lines: list[str]) -> bool:
    """A single column of text has spaces too: not as many in every line, or as in `class 1`."""

    def parted(line: str) -> bool:
        cells = [cell == '""' or bool(possible_marks(cell)) for cell in line.split()]
        label = cells == [False, True] and len(first.split()) == 1
        return len(cells) > 1 and any(cells) and not label

    counts = {len(line.split()) for line in (first, *lines)}
    return _most(lines, parted) or (len(counts) == 1 and min(counts) > 1)
