"""What the reply to a dry run has beyond that to the real write."""

from typing import NotRequired

from typing_extensions import TypedDict

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import previews
from scheduler.queries.fleet.impact import Impact


class WithImpact(TypedDict):
    impact: NotRequired[Impact]
    """Only in a dry run, for those who see the fleet."""


def with_impact(tx: Write) -> WithImpact:
    if not (tx.dry_run and tx.actor.sees_fleet):
        return {}
    tx.settle()
    return {"impact": previews.impact_of(tx)}
