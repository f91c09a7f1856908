"""Lets a write that will hold the ledger's lock for long say so to every process. The mark dies with its process."""

import fcntl
import os

from django.db import connection

_KEY = int.from_bytes(b"long")
_marked_files: list[int] = []
"""Only the thread that holds the ledger's lock uses it."""


def mark() -> None:
    """Until `unmark`, which follows the transaction."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_KEY])
    elif not _marked_files:
        _marked_files.append(os.open(_file(), os.O_RDONLY | os.O_CREAT, 0o600))
        fcntl.flock(_marked_files[0], fcntl.LOCK_EX)


def unmark() -> None:
    while _marked_files:
        os.close(_marked_files.pop())


def is_marked() -> bool:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [_KEY])
            return not cursor.fetchone()[0]
    try:
        with open(_file()) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _file() -> str:
    return f"{connection.settings_dict['NAME']}.import"
