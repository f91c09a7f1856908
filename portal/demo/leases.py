"""Bare-metal machines, containers and leases, all in the pool that the demo's VMs use."""

from datetime import timedelta
from typing import Any
from uuid import NAMESPACE_DNS, uuid5

from portal.demo.fleet import CONTAINER_ZONE
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import flavors
from scheduler.actions.fleet import aggregates, machines
from scheduler.actions.imports import ironic
from scheduler.actions.leases import leases
from scheduler.actions.leases.lease_admission import NewLease
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.inputs import parse
from scheduler.queries.fleet import machines as machine_queries

GOLD, SILVER = "baremetal.gold", "baremetal.silver"
NODES: list[tuple[str, str, dict[str, Any]]] = [
    *[(GOLD, "available", {})] * 4,
    (GOLD, "active", {}),
    *[(SILVER, "available", {})] * 4,
    (SILVER, "available", {"maintenance": True, "maintenance_reason": "Firmware upgrade"}),
    (SILVER, "clean failed", {"last_error": "Timed out erasing /dev/sdb"}),
]
ADOPTED = "south-metal-05"
# Project, name, hours from the start of this one, hours long, and what it reserves.
LEASES: list[tuple[str, str, int, int, dict[str, Any]]] = [
    ("storefront", "load-test", 0, 30, {"flavor": "large", "count": 6, "zone": "west"}),
    ("storefront", "spring-sale", 72, 72, {"flavor": "xlarge", "count": 8, "zone": "north"}),
    ("analytics", "month-end", 20, 40, {"whole_hosts": True, "count": 2, "zone": "west", "flavor": "large"}),
    ("research", "student-course", 60, 96, {"whole_hosts": True, "count": 2, "zone": "west", "flavor": "large"}),
    ("research", "kernel-bench", 2, 48, {"flavor": "metal.gold", "count": 2}),
    ("storefront", "db-upgrade", 56, 36, {"flavor": "metal.gold", "count": 2}),
]
CONTAINER = {"kind": "container", "zone": CONTAINER_ZONE}
NGINX, REDIS = "docker.io/library/nginx:1.27", "docker.io/library/redis:7"
WORKLOADS: list[tuple[str, str, int, dict[str, Any]]] = [
    ("storefront", "proxy", 8, {**CONTAINER, "image": NGINX, "resources": {"VCPU": 1, "MEMORY_MB": 512}}),
    ("analytics", "queue", 4, {**CONTAINER, "image": REDIS, "resources": {"VCPU": 2, "MEMORY_MB": 4096}}),
    ("analytics", "hadoop", 2, {"kind": "baremetal", "flavor": "metal.silver"}),
    ("storefront", "load", 4, {"lease": "load-test", "image": "debian-12"}),
    ("research", "bench", 2, {"lease": "kernel-bench"}),
]


def create(tx: Write) -> None:
    """Before the VMs are placed, while whole hosts are still empty."""
    names = [f"south-metal-{number:02}" for number in range(1, len(NODES) + 1)]
    nodes = [
        {"uuid": uuid5(NAMESPACE_DNS, name), "name": name, "resource_class": kind, "provision_state": state, **more}
        for name, (kind, state, more) in zip(names, NODES, strict=True)
    ]
    ironic.sync(tx, ironic.Listing([parse(ironic.Node, node) for node in nodes]))
    zone = {"availability_zone": "south"}
    aggregates.create(tx, parse(aggregates.NewAggregate, {"name": "bare-metal", "metadata": zone, "hosts": names}))
    for kind in (GOLD, SILVER):
        flavors.create(
            tx, flavors.NewFlavor(name=kind.removeprefix("bare"), resources={ironic.resource_class(kind): 1})
        )
    adoption = machines.Adoption(project="analytics", name="legacy-warehouse", flavor="metal.gold")
    machines.adopt(tx, machine_queries.find(tx.actor, ADOPTED), adoption)
    hour = tx.now.replace(minute=0, second=0, microsecond=0)
    for project, name, after, hours, size in LEASES:
        window = {"start": hour + timedelta(hours=after), "end": hour + timedelta(hours=after + hours)}
        leases.create(tx, parse(NewLease, {"project": project, "name": name, **window, **size}))
    wanted = [
        parse(NewRequest, {"project": project, "name": f"{name}-{number:02}", **fields})
        for project, name, count, fields in WORKLOADS
        for number in range(1, count + 1)
    ]
    requests.create_all(tx, wanted)
