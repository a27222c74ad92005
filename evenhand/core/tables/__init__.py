"""The one reader of tables (logs, manifests, feedback), and CSV that is safe to open.

Importing it loads Arrow, so a serving worker imports it on first use.
"""

from evenhand.core.tables.reading import read_table, stream_table
from evenhand.core.tables.spreadsheets import write_csv
from evenhand.core.tables.table import Table

__all__ = ["Table", "read_table", "stream_table", "write_csv"]
