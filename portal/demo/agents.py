"""Simulated agents for the demo's hosts. They use the same REST calls and sockets as real ones."""

import logging
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from django.conf import settings

from portal import data_folder
from portal.demo import fleet
from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import join_tokens
from scheduler.actors import SCHEDULER
from scheduler.agent.drivers.simulated import FOREIGN_FOLDER, SimulatedGuest, Simulation
from scheduler.agent.protocol import HostReport
from scheduler.agent.simulation import SIMULATED_PACE, BackgroundAgents, simulated_hosts
from scheduler.agent.state import RecordStore
from scheduler.engine.records import PART_TYPE
from scheduler.models import Provider

# Long enough to watch a request pass through each status.
STEP_SECONDS = 0.8
LOAD_SECONDS = 20
HOST_WITH_FOREIGN_GUESTS = "south-r1-01"


def enlist() -> None:
    """Once, on the new fleet, so that hosts added later by hand or by import stay unmanaged."""
    names = Provider.objects.filter(is_host=True, kind=Provider.Kind.HYPERVISOR).values_list("name", flat=True)
    with ledger.write(SCHEDULER) as tx:
        wanted = join_tokens.NewJoinToken(name="demo fleet", adopt_unmanaged=True, max_uses=len(names))
        _, secret = join_tokens.create(tx, wanted)
    _roster().write_text("\n".join([secret, *names]))
    _leave_foreign_guests()


def _leave_foreign_guests() -> None:
    [plan] = simulated_hosts({HOST_WITH_FOREIGN_GUESTS: HostReport()}, settings.DATA_DIR / "agents", Simulation())
    plan.folder.mkdir(mode=0o711, parents=True, exist_ok=True)
    store = RecordStore(plan.folder / FOREIGN_FOLDER, SimulatedGuest, durable=False)
    for name, running in {"old-wiki": True, "license-server": True, "build-2019": False}.items():
        size = {"VCPU": 1, "MEMORY_MB": 1024, "DISK_GB": 10}
        store.put(uuid4(), SimulatedGuest(name=name, resources=size, running=running))


def simulated(url: str) -> BackgroundAgents:
    # Otherwise each of them warns that the server has gone, as it shuts down.
    logging.getLogger("scheduler.agent").setLevel(logging.ERROR)
    secret, *names = _roster().read_text().split("\n")
    # A demo that an older version made has its GPUs as plain inventory, and no child providers.
    parts = fleet.parts_by_host() if Provider.objects.filter(facts__has_key=PART_TYPE).exists() else {}
    hosts = {name: HostReport(parts=parts.get(name, [])) for name in names}
    plans = simulated_hosts(hosts, settings.DATA_DIR / "agents", Simulation(delay=STEP_SECONDS))
    return BackgroundAgents(url, secret, plans, replace(SIMULATED_PACE, load=LOAD_SECONDS))


def _roster() -> Path:
    return data_folder.private_file("demo-agents")
