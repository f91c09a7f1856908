"""A program that carries one container's published ports, and ends with it: relay.py PID ADDRESS FD:PORT...

It runs in the container's network namespace, and is handed sockets that were bound in the host's. So the host needs no
route to the container and no firewall rule. It imports nothing of Moorage's, to stay small.
"""

import asyncio
import os
import resource
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

NOBODY = 65534
MOST_CLIENTS = 1000
"""Connections and UDP senders together."""
UDP_IDLE_SECONDS = 60


class Relay:
    def __init__(self, address: str) -> None:
        self.address, self.connections = address, 0
        self.senders: dict[tuple, tuple[socket.socket, float]] = {}

    @property
    def is_full(self) -> bool:
        return self.connections + len(self.senders) >= MOST_CLIENTS

    async def stream(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.is_full:
            writer.close()
            return
        self.connections += 1
        try:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            inner_reader, inner_writer = await asyncio.open_connection(self.address, port)
            try:
                await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))
            finally:
                inner_writer.close()
        except OSError:
            pass  # The client sees its connection close.
        finally:
            writer.close()
            self.connections -= 1

    def datagram(self, outer: socket.socket, port: int) -> None:
        with suppress(OSError):
            data, arrival, _, sender = outer.recvmsg(2**16, 256)
            key = outer, sender
            if key in self.senders:
                inner = self.senders[key][0]
            elif self.is_full:
                return
            else:
                inner = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
                inner.connect((self.address, port))
                asyncio.get_running_loop().add_reader(inner, _answer, inner, outer, arrival, sender)
            self.senders[key] = inner, time.monotonic()
            inner.send(data)

    def forget_idle_senders(self) -> None:
        for key, (inner, heard_at) in list(self.senders.items()):
            if time.monotonic() - heard_at > UDP_IDLE_SECONDS:
                asyncio.get_running_loop().remove_reader(inner)
                inner.close()
                del self.senders[key]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(2**16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


def _answer(inner: socket.socket, outer: socket.socket, arrival: Any, sender: Any) -> None:
    """From the host's address that the sender wrote to."""
    with suppress(OSError):
        outer.sendmsg([inner.recv(2**16)], arrival, 0, sender)


async def main(process: str, address: str, *ports: str) -> None:
    loop, relay, ended = asyncio.get_running_loop(), Relay(address), asyncio.Event()
    loop.add_reader(os.pidfd_open(int(process)), ended.set)
    for descriptor, port in (map(int, each.split(":")) for each in ports):
        outer = socket.socket(fileno=descriptor)
        outer.setblocking(False)
        if outer.type == socket.SOCK_DGRAM:
            loop.add_reader(outer, relay.datagram, outer, port)
        else:
            await asyncio.start_server(partial(relay.stream, port), sock=outer)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    while not ended.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), UDP_IDLE_SECONDS / 4)
        relay.forget_idle_senders()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
