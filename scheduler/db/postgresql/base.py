"""Django's PostgreSQL backend, with settings for each session, and a health check that usually needs no round trip."""

import json
import select
from datetime import UTC, datetime
from typing import Any

from django.db.backends.postgresql import base
from psycopg.abc import Buffer
from psycopg.adapt import Loader

# What the URL's own `options` set has the source 'client', and is kept.
_SET_UP_SESSION = """
    SELECT set_config(name, value, false) FROM pg_settings JOIN json_each_text(%s) ON key = name
    WHERE source <> 'client'
"""


class _TimeLoader(Loader):
    """Django's is slow, since it parses in Python. It is used only while the session is in UTC."""

    timezone = UTC

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(str(data, "ascii"))


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The settings are sent as a query, since PgBouncer refuses a login that has `options`."""
        connection = super().get_new_connection(conn_params)
        connection.autocommit = True
        connection.adapters.register_loader("timestamptz", _TimeLoader)
        connection.execute(_SET_UP_SESSION, [json.dumps(self.settings_dict["SESSION_SETTINGS"])])
        return connection

    def is_usable(self) -> bool:
        """A server that ends a session says so, and keepalives make a vanished one an error on the socket too."""
        if self.connection is not None and not self.connection.closed and not self.errors_occurred:
            socket = select.poll()
            socket.register(self.connection.fileno(), select.POLLIN)
            if not socket.poll(0):
                return True
        return super().is_usable()
