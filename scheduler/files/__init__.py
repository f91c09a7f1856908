"""Files in and out. Nothing here touches Django or the ledger."""

from scheduler.files.writing import CONTENT_TYPES, FORMATS, write_table

__all__ = ["CONTENT_TYPES", "FORMATS", "write_table"]
