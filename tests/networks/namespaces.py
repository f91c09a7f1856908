"""Network namespaces that stand for hosts. No link or rule outside them is touched."""

import ctypes
import json
import os
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.parts import eventually, missing, program

_CLONE_NEWNET = 0x40000000


class Namespace:
    """That of a process."""

    def __init__(self, process):
        self.process, self.path = process, Path(f"/proc/{process}/ns/net")
        assert self.path.readlink() != Path("/proc/self/ns/net").readlink()
        self.prefix = [program("nsenter"), f"--net={self.path}"]

    def run(self, script):
        done = subprocess.run([*self.prefix, "sh", "-ec", script], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def links(self):
        return {each["ifname"]: each for each in json.loads(self.run("ip -json address"))}

    def call(self, function, *arguments):
        """A socket that it makes stays in the namespace."""

        def inside():
            with self.path.open() as file:
                assert ctypes.CDLL(None).setns(file.fileno(), _CLONE_NEWNET) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def pings(self, address, options=""):
        command = [*self.prefix, program("busybox"), "ping", "-c1", "-W1", *options.split(), address]
        return subprocess.run(command, capture_output=True).returncode == 0

    @contextmanager
    def lent(self, port):
        """A port of the machine's loopback, on the namespace's too."""
        with self.call(socket.create_server, ("127.0.0.1", port)) as listener:

            def accept():
                with suppress(OSError):
                    while True:
                        threading.Thread(target=_carry, args=(listener.accept()[0], port), daemon=True).start()

            threading.Thread(target=accept, daemon=True).start()
            yield
            listener.shutdown(socket.SHUT_RDWR)


def _carry(near, port):
    with near, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
        while data := (ready := select.select([near, far], [], [])[0][0]).recv(2**16):
            (far if ready is near else near).sendall(data)


@contextmanager
def namespace():
    program("ip"), program("nft")
    if os.geteuid() != 0:
        missing("Root, to make network namespaces,")
    # It ends when its input closes, even if the tests are killed.
    with subprocess.Popen([program("unshare"), "--net", "cat"], stdin=subprocess.PIPE) as holder:
        eventually(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n")
        made = Namespace(holder.pid)
        made.run("ip link set lo up")
        yield made
