"""A host that runs hot, and a simulated past for the guests, since judging a guest's size takes a day."""

from portal.demo.fleet import GB
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.load import histories
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.agent.load import simulated
from scheduler.engine.load.history import HOUR, HOURLY, Point, size_of
from scheduler.inputs import parse
from scheduler.models import Request

HOT_HOST = "south-r2-01"
HOURS = 48
ENCODER = {
    "project": "research",
    "image": "debian-12",
    "resources": {"VCPU": 12, "MEMORY_MB": 4 * GB, "DISK_GB": 20},
    "extra_specs": {"simulated:cpu_percent": "95"},
    "candidate_hosts": [HOT_HOST],
}


def create_busy_guests(tx: Write) -> None:
    requests.create_all(tx, [parse(NewRequest, {**ENCODER, "name": f"encoder-{n}"}) for n in range(1, 4)])


def invent_past(tx: Write) -> None:
    starts, rows = [HOURLY.start(tx.now.timestamp()) - back * HOUR for back in range(HOURS, 0, -1)], []
    for request in Request.objects.filter(host__isnull=False, extra_specs={}).exclude(kind=Request.Kind.BAREMETAL):
        uses = ((start, simulated.guest_use(request.id, request.resources, start)) for start in starts)
        size = size_of(request.resources)
        hourly = [
            list(Point(start, 60, use.cpus, 1.1 * use.cpus, use.memory_mb, None, None, *size)) for start, use in uses
        ]
        rows.append(histories.judged(request.id, hourly, tx.now, simulated=True))
    histories.store([], rows)
