import pytest

from scheduler.actions.accounting import ledger
from scheduler.engine.budget import Budget
from tests.leases.conftest import book, clock, go_to, placement  # noqa: F401


@pytest.fixture
def locked_steps(monkeypatch):
    """The steps of search that each write has made under the lock."""
    by_write, spend, write = [], Budget.spend, ledger.Write.__init__

    def counting(budget, steps=1):
        if budget._outer is None and ledger._open.get():
            by_write[-1] += steps
        spend(budget, steps)

    def beginning(*arguments):
        by_write.append(0)
        write(*arguments)

    monkeypatch.setattr(Budget, "spend", counting)
    monkeypatch.setattr(ledger.Write, "__init__", beginning)
    return by_write
