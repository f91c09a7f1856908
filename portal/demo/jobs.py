"""More GPU jobs than there is room for, so that the queue has an order, expected starts, a hold and a preemption."""

from collections import Counter
from datetime import timedelta
from typing import Any

from django.conf import settings

from portal.demo.fleet import GB, NEEDS_GPU
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.inputs import parse
from scheduler.models import Request

SWEEP = {"project": "analytics", "flavor": "gpu.l4", "image": "debian-12", "preemptible": True, "requeue": True}
WHOLE_HOST = {
    "project": "research",
    "image": "ubuntu-24.04",
    "resources": {"VCPU": 24, "MEMORY_MB": 192 * GB, "DISK_GB": 1600, "PGPU": 4},
    "extra_specs": {"gpu_model": "L4", **NEEDS_GPU},
    "max_runtime": 8 * 3600,
}
URGENT = {"project": "research", "name": "urgent-eval", "priority": 50}
OF_THE_TENANT = {"project": "storefront", "name": "recommender"}


def create(tx: Write) -> None:
    """After the VMs are placed, so that these get what is left."""
    sweep: list[dict[str, Any]] = [
        {**SWEEP, "name": f"sweep-{n:02}", "max_runtime": 900 * (n + 1)} for n in range(1, 13)
    ]
    requests.create_all(tx, [parse(NewRequest, job) for job in sweep])


def create_one_with_a_hold(tx: Write) -> None:
    """Its wait is simulated, since a hold takes hours to earn."""
    request = requests.create(tx, parse(NewRequest, {**WHOLE_HOST, "name": "fine-tune"}))
    earned = timedelta(seconds=settings.HOLD_AFTER_SECONDS or 0)
    Request.objects.filter(id=request.id).update(queued_at=tx.now - earned)


def create_latecomers(tx: Write) -> None:
    """One preempts a job of the sweep. The other waits, so that the tenant's queue has something to show."""
    # Away from the held host, whose hold would have no expected start until the preemption is over.
    placed = Request.objects.filter(preemptible=True, host__isnull=False).values_list("host__name", flat=True)
    urgent = URGENT | {"candidate_hosts": [Counter(placed).most_common()[-1][0]]}
    job = {"flavor": "gpu.l4", "image": "debian-12", "max_runtime": 2 * 3600}
    requests.create_all(tx, [parse(NewRequest, job | each) for each in (urgent, OF_THE_TENANT)])
