"""The writers of one process take turns here.

SQLite's own waiting sleeps and is not fair. While the ledger is busy, a write that waits there, such as a worker's
sign of life, finds the database locked each time that it wakes.
"""

import threading
from collections.abc import Callable
from typing import Any

LONGEST_WAIT_SECONDS = 2.0
"""After this, a write outside the ledger waits in SQLite after all."""
_TAKES_THE_LOCK = ("INSERT", "UPDATE", "DELETE", "WITH given", "BEGIN IMMEDIATE")

turn = threading.RLock()


def in_turn(execute: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any) -> Any:
    waits = sql.startswith(_TAKES_THE_LOCK) and not context["connection"].connection.in_transaction
    has_turn = waits and turn.acquire(timeout=LONGEST_WAIT_SECONDS)
    try:
        return execute(sql, parameters, many, context)
    finally:
        if has_turn:
            turn.release()
