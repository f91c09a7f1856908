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
from uvicorn.supervisors import Multiprocess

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


def serve(listener: socket.socket, processes: int, on_started: Callable[[], None] | None = None) -> None:
    """With several processes, no other thread may run before `on_started`."""
    _allow_own_address(listener)
    if processes > 1:
        _serve_in_processes(listener, processes, on_started)
        return
    # Uvicorn raises the signal again once it has stopped, and the default handler would skip our clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _load_code()
    if on_started:
        on_started()
    try:
        _Server(uvicorn.Config(**OPTIONS)).run([listener])
    except KeyboardInterrupt:
        return


class _Supervisor(Multiprocess):
    """Starts the web processes, and replaces any that dies or hangs."""

    on_started: Callable[[], None] | None = None

    def init_processes(self) -> None:
        # Forked processes share the code and the fleet that are loaded here. Spawned ones each load their own.
        spawn, _subprocess.spawn = _subprocess.spawn, multiprocessing.get_context("fork")  # type: ignore[assignment]
        super().init_processes()
        if self.on_started:
            _subprocess.spawn = spawn  # A later fork would copy the locks and connections of other threads.
            self.on_started()


def _serve_in_processes(listener: socket.socket, count: int, on_started: Callable[[], None] | None) -> None:
    snapshots.current()
    connections.close_all()
    _load_code()
    supervisor = _Supervisor(uvicorn.Config(**OPTIONS, workers=count, timeout_worker_healthcheck=60), [listener])
    supervisor.on_started = on_started
    supervisor.run()


def _load_code() -> None:
    import_from_string(OPTIONS["app"])
    import_module(settings.ROOT_URLCONF)
    # A full collection would walk all of it again and again, and by writing to it give each fork a copy after all.
    gc.collect()
    gc.freeze()


def _allow_own_address(listener: socket.socket) -> None:
    """Whoever names an address to listen on means to reach the server by it."""
    settings.ALLOWED_HOSTS.append(local_url(listener).removeprefix("http://").rpartition(":")[0])
    os.environ["MOORAGE_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)
    own_address.remember(local_url(listener))
