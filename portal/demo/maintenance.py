"""A rolling maintenance that waits to be applied."""

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import plans, proposals

HOSTS = ["west-r2-01", "west-r2-02", "west-r2-03", "west-r2-04"]


def create(tx: Write) -> None:
    plans.create(tx, proposals.draft(tx.actor, proposals.NewPlan(kind="maintenance", hosts=HOSTS, at_once=2)))
