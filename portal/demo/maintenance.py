"""A rolling maintenance that waits to be applied, and the question whether a rack could be lost."""

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.planning import losses, plans, proposals, studies
from scheduler.models import Provider

HOSTS = 4


def create(tx: Write) -> None:
    # A container cannot migrate, so its host could not be emptied.
    plain = Provider.objects.filter(aggregates__name="zone-west").filter(aggregates__name="ssd")
    names = plain.exclude(requests__kind="container").exclude(aggregates__name="billing-only").order_by("name")
    wanted = proposals.NewPlan(kind="maintenance", hosts=[host.name for host in names[:HOSTS]], at_once=2)
    plans.create(tx, proposals.draft(tx.actor, wanted))
    studies.create(tx, studies.draft(tx.actor, losses.LossQuestion(key="rack", value="west-r1")))
