"""Files in and out. Nothing here touches Django or the ledger.

Reading has two steps: bytes become a `Table` (`reading`), and its rows become typed `Record`s (`records`).
"""

from scheduler.files.columns import KINDS
from scheduler.files.records import ParsedFile, Record, read_file
from scheduler.files.table import BadFile, Problem
from scheduler.files.writing import CONTENT_TYPES, FORMATS, write_table

__all__ = [
    "CONTENT_TYPES",
    "FORMATS",
    "KINDS",
    "BadFile",
    "ParsedFile",
    "Problem",
    "Record",
    "read_file",
    "write_table",
]
