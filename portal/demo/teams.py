"""Things that wait for approval, an expiry, prices, and a simulated past for the reports of usage."""

import random
from datetime import timedelta
from uuid import uuid4

from portal.accounts import identity, users
from portal.accounts.models import User
from portal.demo import tenants
from portal.demo.fleet import FLAVORS, GB, RACKS
from scheduler.actions.accounting import ledger, projects
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.teams import approvals
from scheduler.actions.usage import intervals, prices
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.actors import COMMAND_LINE
from scheduler.db import rows
from scheduler.inputs import parse
from scheduler.models import Project, UsageGroup, UsageInterval

PROJECT = "storefront"
PAST_DAYS = 62
PAST_GUESTS = 400
PRICES = {"VCPU": 0.02, "PCPU": 0.05, "MEMORY_MB": 0.000004, "DISK_GB": 0.0001, "PGPU": 1.2}


def create() -> None:
    with ledger.write(COMMAND_LINE) as tx:
        projects.update(tx, Project.objects.get(name=PROJECT), projects.ProjectChange(approval_above={"VCPU": 16}))
        users.update(tx, User.objects.get(name=tenants.USER), users.UserChange(projects={PROJECT: "manager"}))
        colleague = users.create(tx, users.NewUser(name=tenants.COLLEAGUE, projects={PROJECT: "member"}))
        prices.update(tx, prices.PriceChange(currency="EUR", prices=PRICES))
        _invent_past(tx)
    with ledger.write(identity.of_user(colleague)) as tx:
        size = {"VCPU": 32, "MEMORY_MB": 128 * GB, "DISK_GB": 400}
        requests.create(tx, parse(NewRequest, {"name": "search-index", "resources": size, "image": "debian-12"}))
        approvals.ask(tx, approvals.NewApproval(quota={"VCPU": 2000}, message="For the spring sale"))
        trial = {"name": "trial", "flavor": "small", "image": "debian-12", "expires_at": tx.now + timedelta(days=3)}
        requests.create(tx, parse(NewRequest, trial))


def _invent_past(tx: Write) -> None:
    """Guests that ended before the demo began. Their names say that they are simulated."""
    chance, now = random.Random(1), tx.now.timestamp()
    ids = [
        str(id)
        for id in Project.objects.filter(name__in=tenants.PROJECTS).order_by("name").values_list("id", flat=True)
    ]
    groups, past = {}, []
    for number in range(PAST_GUESTS):
        flavor = chance.choice(["medium", "large", "xlarge", "db.fast", "archive"])
        cpus, memory, disk, _, _ = FLAVORS[flavor]
        amounts = {"VCPU": cpus, "MEMORY_MB": memory * GB, "DISK_GB": disk}
        group = intervals.group(chance.choice(ids), "request", flavor, chance.choice(list(RACKS)), amounts)
        groups[group["id"]], start = group, now - chance.uniform(0, PAST_DAYS) * 86400
        times = {"start": start, "end": min(now, start + chance.uniform(10, 120) * 86400)}
        past.append(UsageInterval(group_id=group["id"], subject=uuid4(), name=f"simulated-past-{number}", **times))
    rows.insert_values(UsageGroup, list(groups.values()), or_update=["kind"])
    rows.insert(past)
