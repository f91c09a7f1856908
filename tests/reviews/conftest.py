from functools import cache

import pytest
from django.db import transaction

from portal.operations import backup_file, backups, schema
from tests.agent.conftest import clock, fleet

__all__ = ["clock", "fleet"]

# Reading the migrations would be most of each test's time.
_READ_ONCE = {name: cache(getattr(schema, name)) for name in ("stored_models", "applied")}


class Backup:
    def __init__(self, file):
        self.file = file

    def take(self):
        with self.file.open("wb") as target:
            backups.back_up(target)

    def restore(self):
        """Without the migrations around it, which cannot run inside a test's transaction."""
        backups._load(self.file, backup_file.check(self.file), backups._tables())


class DatabaseCopy:
    """Puts every table back, and tells Moorage nothing."""

    def take(self):
        self.savepoint = transaction.savepoint()

    def restore(self):
        transaction.savepoint_rollback(self.savepoint)


@pytest.fixture
def backup(db, tmp_path, monkeypatch):
    for name, once in _READ_ONCE.items():
        monkeypatch.setattr(schema, name, once)
    return Backup(tmp_path / "backup")


@pytest.fixture(params=["backup", "copy of the database"])
def past(request, backup):
    """Either way of going back in time."""
    return backup if request.param == "backup" else DatabaseCopy()


@pytest.fixture(params=["new agents", "old agents"])
def pair(request, fleet):
    agents = fleet.add("a"), fleet.add("b")
    for agent in agents:
        agent.is_old = request.param == "old agents"
    return agents
