"""Real servers for tests and benchmarks, each on a loopback port of its own."""

import atexit
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

# Below the ports that the kernel hands to outgoing connections, any of which could take one before its server starts.
PORTS = range(10_000, 32_768)
servers_allowed = True


def needs_servers():
    if not servers_allowed:
        pytest.skip("--quick starts no servers")


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is needed in CI")
    pytest.skip(f"{what} is not available")


def program(name, *folders):
    needs_servers()
    return shutil.which(name, path=":".join([*folders, os.environ["PATH"], "/usr/sbin"])) or missing(name)


def shared_data(name):
    """A folder of published data, which is not part of the repository."""
    folder = Path(os.environ.get("MOORAGE_SHARED_DATA") or Path(__file__).parents[2] / "shared/data") / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; set MOORAGE_SHARED_DATA to the folder that holds {name}/")
    return folder


def source_at(commit, folder):
    """Unpack a commit of this repository, and return the folder."""
    command = [shutil.which("git") or missing("git"), "archive", commit]
    archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        missing(f"The history back to commit {commit}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return result


def free_port():
    return free_ports(1)[0]


def free_ports(count):
    """Consecutive TCP ports that nothing else is given while this process lives, even while no server is on them."""
    for _ in range(1000):
        first = PORTS[secrets.randbelow(len(PORTS) - count + 1)]
        ports = range(first, first + count)
        with suppress(OSError), ExitStack() as held:
            for port in ports:
                # The UDP port of the same number is the lock that other test processes respect.
                held.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            atexit.register(held.pop_all().close)
            return ports
    pytest.fail(f"{PORTS} has no {count} free ports in a row")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(process, how=signal.SIGTERM):
    process.send_signal(how)
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def has_ended(process):
    """For a psutil process that is not our child, and that nobody may be there to reap."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Postgres:
    def __init__(self, folder, durable):
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        self.bin = Path(program("initdb", *debian)).resolve().parent
        self.folder, self.port, self.durable = folder, free_port(), durable
        # PostgreSQL refuses to run as root.
        self.as_owner = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        if self.as_owner:
            shutil.chown(folder, "nobody")
        arguments = ["-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([self.bin / "initdb", *arguments], check=True, capture_output=True, **self.as_owner)

    def start(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", *([] if self.durable else ["-F"])]
        self.process = subprocess.Popen(
            [self.bin / "postgres", "-D", self.folder, *options], stderr=subprocess.DEVNULL, **self.as_owner
        )
        eventually(lambda: self._client("pg_isready", "-q").returncode == 0, 60)

    def stop(self, how=signal.SIGINT):
        stop(self.process, how)

    def new_database(self, like=None):
        """The URL of an empty database, or of a copy of the one with that URL."""
        name = f"moorage_{uuid4().hex[:8]}"
        self._client("createdb", name, *(["-T", like.rpartition("/")[2]] if like else [])).check_returncode()
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _client(self, name, *arguments):
        return subprocess.run([self.bin / name, "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", *arguments])


@contextmanager
def postgres(durable=False):
    with tempfile.TemporaryDirectory(prefix="moorage-postgres-") as folder:
        server = Postgres(folder, durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", tempfile.gettempdir()]
        self.process = subprocess.Popen([program("redis-server"), *options], stdout=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))

    def stop(self, how=signal.SIGTERM):
        stop(self.process, how)


@contextmanager
def redis():
    server = Redis()
    server.start()
    try:
        yield server
    finally:
        server.stop()
