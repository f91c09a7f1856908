"""A webhook that is off, with an address that cannot exist, since the demo sends nothing out."""

from portal.accounts import identity
from portal.accounts.models import User
from portal.demo import tenants
from portal.notices import webhooks
from scheduler.actions.accounting import ledger


def create() -> None:
    hook = webhooks.NewWebhook(name="simulated-ci", url="https://ci.invalid/moorage", prefix="request/", enabled=False)
    with ledger.write(identity.of_user(User.objects.get(name=tenants.USER))) as tx:
        webhooks.create(tx, hook)
