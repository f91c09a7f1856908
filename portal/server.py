"""Runs the web server until it is told to stop."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management import CommandError
from django.db import connections
from uvicorn import _subprocess
from uvicorn.importer import import_from_string

from portal.http import own_address
from scheduler.queries.accounting import snapshots

OPTIONS: dict[str, Any] = {
    "app": "portal.asgi:application",
    "lifespan": "on",
    "log_config": None,
    "access_log": False,
    "forwarded_allow_ips": settings.TRUSTED_PROXIES,
    "server_header": False,
    "timeout_graceful_shutdown": 10,
    "timeout_keep_alive": 75,
    "ws_max_size": 2**20,
    "ws_per_message_deflate": False,
}


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port.") from None


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # The demo's agents live in this process, and each would report that the server has gone.
        logging.getLogger("scheduler.agent").setLevel(logging.CRITICAL)
        await super().shutdown(sockets)


def serve(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    _allow_own_address(listener)
    # Uvicorn raises the signal again once it has stopped, and the default handler would skip our clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = uvicorn.Config(**OPTIONS)
    config.load()
    on_ready()
    try:
        _Server(config).run([listener])
    except KeyboardInterrupt:
        return


def serve_in_processes(listener: socket.socket, count: int) -> None:
    """Uvicorn starts them, and replaces any that dies or hangs."""
    _allow_own_address(listener)
    _load_for_sharing()
    host, port = listener.getsockname()[:2]
    listener.close()
    uvicorn.run(**OPTIONS, host=host, port=port, workers=count, timeout_worker_healthcheck=60)


def _load_for_sharing() -> None:
    """Forked processes share the code and the fleet that are loaded here. Spawned ones would each load their own."""
    import_from_string(OPTIONS["app"])
    import_module(settings.ROOT_URLCONF)
    snapshots.current()
    connections.close_all()
    # A collection writes to every object that it looks at, which would give each process a copy after all.
    gc.collect()
    gc.freeze()
    _subprocess.spawn = multiprocessing.get_context("fork")  # type: ignore[assignment]


def _allow_own_address(listener: socket.socket) -> None:
    """Whoever names an address to listen on means to reach the server by it."""
    settings.ALLOWED_HOSTS.append(local_url(listener).removeprefix("http://").rpartition(":")[0])
    os.environ["MOORAGE_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)
    own_address.remember(local_url(listener))
