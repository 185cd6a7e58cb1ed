"""Users' tables: files and arrays, and their coding as patterns."""

from nlbp.tables.arrays import table_from_arrays
from nlbp.tables.coding import TableCoding, Task
from nlbp.tables.files import read_table, write_predictions
from nlbp.tables.table import DataTable

__all__ = [
    "DataTable",
    "TableCoding",
    "Task",
    "read_table",
    "table_from_arrays",
    "write_predictions",
]
