"""Moorage as an operator runs it: real processes that share a data folder, or PostgreSQL and Redis."""

import atexit
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import httpx
import pytest

from tests.clients import Api
from tests.parts import eventually, free_port, needs_servers, stop

MANAGE = [sys.executable, str(Path(__file__).parents[1] / "manage.py")]
DATABASE_FILE = "moorage.sqlite3"


@cache
def _migrated_database():
    """Made once in each process, since migrating takes longer than most tests."""
    folder = tempfile.mkdtemp(prefix="moorage-migrated-")
    atexit.register(shutil.rmtree, folder)
    Installation(folder).run("migrate").check_returncode()
    return Path(folder, "data", DATABASE_FILE)


def migrated_postgresql(postgres):
    """The URL of a new database that has the tables and no rows."""
    return postgres.new_database(like=_template_on(postgres))


@cache
def _template_on(postgres):
    url = postgres.new_database()
    with tempfile.TemporaryDirectory() as folder:
        Installation(folder, DATABASE_URL=url).run("migrate").check_returncode()
    return url


class Installation:
    def __init__(self, folder, **settings):
        """Settings are named without their MOORAGE_ prefix, as in DATABASE_URL=…"""
        needs_servers()
        self.folder, self.token, self.port = Path(folder), secrets.token_hex(20), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command, self.log_file, self.processes = MANAGE, self.folder / "log", []
        settings = {"DATA_DIR": self.folder / "data", "BOOTSTRAP_TOKEN": self.token} | settings
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MOORAGE_")}
        # Without cached bytecode, each process takes three times as long to start.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env |= {f"MOORAGE_{name}": str(value) for name, value in settings.items()}
        self.api = self.client(self.token)

    def client(self, token):
        # One for each thread: httpx's pool is slow with many threads, and can close a connection that is in use.
        own, options = threading.local(), {"timeout": 60, "trust_env": False, "verify": False}

        def send(*arguments, **more):
            if not hasattr(own, "client"):
                own.client = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, **options)
            return own.client.request(*arguments, **more)

        return Api(send)

    def run(self, *arguments):
        return subprocess.run(
            [*self.command, *map(str, arguments)], env=self.env, capture_output=True, text=True, timeout=240
        )

    def _skip_first_migration(self):
        """`run` does not, so that it can try a true first start."""
        data = Path(self.env["MOORAGE_DATA_DIR"])
        if self.command is MANAGE and "MOORAGE_DATABASE_URL" not in self.env and not data.exists():
            data.mkdir(mode=0o700, parents=True)
            shutil.copy(_migrated_database(), data)

    def succeed(self, *arguments):
        if arguments[0] != "restore":  # An older backup needs a database with no tables.
            self._skip_first_migration()
        result = self.run(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, *arguments, command=None, env=None):
        command, env = [*(command or self.command), *map(str, arguments)], self.env | (env or {})
        with self.log_file.open("a") as log:
            self.processes.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))
        return self.processes[-1]

    def agent(self, name, *arguments, token="", command=None):
        """Its state is in the folder of its name."""
        options = ["--url", self.url, "--name", name, "--state-dir", self.folder / name, *arguments]
        return self.start("agent", *options, command=command, env={"MOORAGE_TOKEN": token})

    def serve(self, command="up", *arguments):
        """Start `up` or `web`, and wait until it answers."""
        self._skip_first_migration()
        process = self.start(command, "--port", self.port, *arguments)

        def answers():
            assert process.poll() is None, self.log()
            try:
                return httpx.get(f"{self.url}/healthz", trust_env=False).status_code == 200
            except httpx.TransportError:
                return False

        eventually(answers, 120)
        return process

    def serve_apart(self, web=2, workers=2):
        self.serve("web", "--workers", web)
        for _ in range(workers):
            self.start("worker")

    def join_token(self):
        return self.api.post("join-tokens/", {})["token"]

    def wait_for(self, path, **wanted):
        try:
            eventually(lambda: self.api.call("GET", path).json().items() >= wanted.items(), 60)
        except AssertionError:
            pytest.fail(f"{wanted} never held: {self.api.call('GET', path).text}\n{self.log()}")

    def wait_for_console(self, request, pattern):
        eventually(lambda: re.search(pattern, self.api.get(f"requests/{request}/console/")["text"]), 60)

    def log(self):
        return self.log_file.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            stop(process)
