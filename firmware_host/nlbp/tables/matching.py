"""A second file's columns, matched to those that a network was trained on."""

import logging
import re
from collections.abc import Iterable

from nlbp.tables.coding import TableCoding
from nlbp.tables.columns import Categories, Scaled
from nlbp.tables.table import DataTable, listed, unnamed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)


def matched(table: DataTable, coding: TableCoding, targets: bool) -> DataTable:
    """Columns go by name. Where either file has no header, they go by their order."""
    table = _named(table, coding, targets)
    warn_of_spellings(table, (*coding.columns, *[coding.target] * targets))
    return table


def warn_of_spellings(table: DataTable, columns: Iterable[Scaled | Categories]) -> None:
    for column in columns:
        if isinstance(column, Categories) and table.lookup(column.name):
            column.warn_of_spellings(table)


def _named(table: DataTable, coding: TableCoding, targets: bool) -> DataTable:
    inputs, origin = coding.input_columns, coding.origin
    wanted = list(dict.fromkeys(inputs + coding.target_columns * targets))
    had_names = origin.named if origin else True
    if table.named and (had_names or all(map(table.lookup, wanted))):
        return table

    whole = list(origin.columns) if origin else wanted
    needed, labels = set(wanted), set(coding.target_columns)
    unlabelled = [name for name in whole if name in needed or name not in labels]
    used = [name for name in whole if name in needed or name in labels]
    orders = {len(names): names for names in (wanted, used, unlabelled, whole)}
    if len(used) == len(unlabelled) < len(whole) and used != unlabelled:
        del orders[len(used)]  # the spare column could be the target, or one that was no input
    # Early releases left a file's empty columns out, and skipped their numbers.
    own = [name for name in whole if re.fullmatch(r"column\d+", name)]
    if len(table.columns) not in orders or (not had_names and own[-1:] != [unnamed(len(own) - 1)]):
        table = table.only([name for name, column in table.columns.items() if not column.empty])
    if len(table.columns) not in orders:
        raise NlbpError(
            f"{table.source} has {len(table.columns)} columns, which must be matched by their "
            f"order, and this network takes {len(wanted)}: {listed(wanted)}"
        )
    names = orders[len(table.columns)]
    if table.named or had_names:
        log.warning("%s: took its columns for %s, in that order", table.source, listed(names))
    return table.renamed(names)
