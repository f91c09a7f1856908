"""Log lines that carry a request id and no secret, as JSON or as text."""

import logging
import re
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""Of the HTTP call or the task that is running."""

HIDDEN = "[hidden]"
# Our own tokens, Keystone's, a credential in its header, a reset link, a webhook's secret, and a password in a URL.
_SECRET_SHAPES = (
    r"moorage_[\w-]{40,}",
    r"gAAAAA[\w=%-]{40,}",
    r"(?<=Bearer )[\w.~+/=-]{16,}",
    r"(?<=/reset/)[\w-]+/[\w-]{30,}",
    r"whsec_[\w+/=]{40,}",
    r"(?<=:)[^\s:/@]+(?=@[\w\[.-])",
)
# Hiding a password such as "moorage" wherever that word stands would give it away.
_SHORTEST_HIDDEN = 12


def new_request_id() -> str:
    return f"req-{uuid4()}"


class Formatter(logging.Formatter):
    """A record's `fields`, given as `extra={"fields": {...}}`, become keys of the JSON object."""

    def __init__(self, as_json: bool, secrets: Iterable[str] = ()) -> None:
        super().__init__()
        self.as_json = as_json
        known = [re.escape(secret) for secret in secrets if len(secret) >= _SHORTEST_HIDDEN]
        self._secret = re.compile("|".join([*known, *_SECRET_SHAPES]))

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "request_id": request_id.get(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        entry = {key: self._cleaned(value) for key, value in entry.items() if value is not None}
        if self.as_json:
            return orjson.dumps(entry, default=str).decode()
        source = f"{record.name} {entry['request_id']}" if "request_id" in entry else record.name
        # Indenting keeps a caller's line break from passing for a new entry.
        text = "\n".join(filter(None, [entry["message"], entry.get("exception")])).replace("\n", "\n  ")
        return f"{entry['time']} {record.levelname} {source}: {text}"

    def _cleaned(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return self._secret.sub(HIDDEN, value).encode(errors="backslashreplace").decode()
