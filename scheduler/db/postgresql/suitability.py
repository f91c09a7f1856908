"""Databases and poolers that would seem to work at first, and fail later."""

from contextlib import closing
from typing import Any

from django.db import connection

from scheduler.errors import Conflict


def require_suitable() -> None:
    with connection.wrap_database_errors, closing(_connect()) as session:
        if (encoding := session.info.parameter_status("server_encoding")) != "UTF8":
            raise Conflict(
                f"The database's encoding is {encoding}, which cannot hold every name. Make one with "
                "`createdb -E UTF8 -T template0`. `moorage backup` and `moorage restore` carry your data over."
            )
        # A pooler makes up the process id that it gives at login.
        if _server_process(session) != session.info.backend_pid and _shares_sessions(session):
            raise Conflict(
                "The database is behind a pooler that shares sessions, which loses Moorage's locks, timeouts and "
                "prepared statements. Set PgBouncer's pool_mode to session for this database, or connect directly."
            )


def _connect() -> Any:
    return connection.Database.connect(**connection.get_connection_params(), autocommit=True)  # type: ignore[attr-defined]


def _shares_sessions(first: Any) -> bool:
    """With sessions of their own, two clients each meet one server process, and not the same one."""
    with closing(_connect()) as second:
        met = [{_server_process(client) for _ in range(5)} for client in (first, second, first)]
    return [len(each) for each in met] != [1, 1, 1] or met[0] == met[1] or met[0] != met[2]


def _server_process(client: Any) -> int:
    return client.execute("SELECT pg_backend_pid()").fetchone()[0]
