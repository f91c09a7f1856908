"""A made-up fleet for `moorage up --demo`. Its hosts and their agents are simulated: no guest really runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings

from portal.demo import (
    agents,
    fleet,
    jobs,
    leases,
    load,
    maintenance,
    moves,
    power,
    provisioner,
    storage,
    teams,
    tenants,
    webhooks,
)
from portal.notices import collector
from scheduler.actions.accounting import ledger
from scheduler.actions.scheduling import worker
from scheduler.actors import COMMAND_LINE
from scheduler.models import Provider


def seed() -> None:
    collector.collect()  # From here on, events become notices.
    with ledger.write(COMMAND_LINE) as tx:
        fleet.create(tx)
        tenants.create(tx)
        leases.create(tx)
        power.give_every_host_a_method(tx)
    worker.schedule_pending()
    for create in (storage.create, jobs.create, jobs.create_one_with_a_hold, load.create_busy_guests, load.invent_past):
        with ledger.write(COMMAND_LINE) as tx:
            create(tx)
        worker.schedule_pending()
    with ledger.write(COMMAND_LINE) as tx:
        moves.create(tx)
        jobs.create_latecomers(tx)
    with ledger.write(COMMAND_LINE) as tx:
        maintenance.create(tx)
    teams.create()
    webhooks.create()
    worker.schedule_pending()


@contextmanager
def running(url: str, say: Callable[[str], None]) -> Iterator[None]:
    if not Provider.objects.exists():
        seed()
        agents.enlist()
    else:
        say(f"If the admin's password is lost: MOORAGE_DATA_DIR={settings.DATA_DIR} moorage changepassword admin")
    say(f"The demo's hosts are simulated. For other commands, set MOORAGE_DATA_DIR={settings.DATA_DIR}")
    say(f"To see a tenant's side, log in as {tenants.USER} with the password {tenants.new_password()}")
    say(f"{tenants.USER} manages a project. {tenants.COLLEAGUE} is a member of it, and has the same password.")
    with agents.simulated(url) as hosts, power.simulated(hosts), provisioner.simulated():
        yield
