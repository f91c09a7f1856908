"""On SQLite, a write outside the ledger waits in the same line as the ledger's, and a read in none."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import connections, transaction

from scheduler.db.sqlite import write_turns
from scheduler.models import SchedulerState

pytestmark = pytest.mark.django_db(transaction=True)


class WatchedTurn:
    def __init__(self):
        self.asked, self.given, self.released = Event(), Event(), Event()

    def acquire(self, timeout):
        self.asked.set()
        return self.given.wait(60)

    def release(self):
        self.released.set()


def create():
    SchedulerState.objects.create(pk=1)


@pytest.mark.parametrize("write", [create, transaction.atomic(create)], ids=["alone", "in a transaction"])
def test_it_writes_only_once_it_has_its_turn(write, monkeypatch):
    monkeypatch.setattr(write_turns, "turn", turn := WatchedTurn())
    assert not SchedulerState.objects.exists()
    assert not turn.asked.is_set()
    with ThreadPoolExecutor(1) as other:
        writing = other.submit(write)
        assert turn.asked.wait(60)
        assert not SchedulerState.objects.exists()
        turn.given.set()
        writing.result()
        other.submit(connections.close_all)
    assert SchedulerState.objects.exists()
    assert turn.released.is_set()
