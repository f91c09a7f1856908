"""A few projects and what they run. Research asks for more GPUs than there are, so some of its requests wait."""

import secrets
from itertools import cycle
from typing import Any

from portal.accounts import users
from portal.accounts.models import User
from portal.demo import networks
from portal.demo.fleet import CONTAINER_ZONE, GB, IMAGES
from scheduler.actions.accounting import ledger, projects
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import flavors
from scheduler.actions.workloads import groups, requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.actors import COMMAND_LINE
from scheduler.inputs import parse
from scheduler.models import Flavor

USER, COLLEAGUE = "tenant", "tenant-2"
PROJECTS: dict[str, dict[str, Any]] = {
    "storefront": {"quota": {"requests": 200, "VCPU": 1600, "MEMORY_MB": 6400 * GB}},
    "analytics": {"quota": {"VCPU": 1200}, "queue_over_quota": True},
    "research": {"quota": {"PGPU": 40}, "share": 3, "max_priority": 100},
    "billing": {"quota": {"requests": 30}, "confined": True},
}
GROUPS = [
    ("storefront", "databases", "anti-affinity", "rack"),
    ("storefront", "frontends", "soft-anti-affinity", "availability_zone"),
    ("analytics", "brokers", "anti-affinity", "host"),
    ("billing", "ledger-db", "anti-affinity", "availability_zone"),
]
WORKLOADS: list[tuple[str, str, str, int, dict[str, Any]]] = [
    ("storefront", "db", "db.fast", 6, {"group": "databases", "locked": True, "description": "Holds the orders"}),
    ("storefront", "web", "large", 48, {"group": "frontends", "ha": True, "ha_rebuild": True}),
    ("storefront", "api", "xlarge", 24, {"ha": True, "ha_rebuild": True}),
    ("storefront", "cache", "mem.large", 9, {}),
    ("storefront", "staging", "medium", 18, {"zone": "west"}),
    ("analytics", "broker", "db.fast", 9, {"group": "brokers"}),
    ("analytics", "spark", "xlarge", 40, {"zone": "south"}),
    ("analytics", "warehouse", "mem.xlarge", 8, {}),
    ("analytics", "archive", "archive", 30, {}),
    ("research", "train", "gpu.a100x2", 10, {}),
    ("research", "inference", "gpu.l4", 11, {}),
    ("research", "notebook", "large", 14, {"zone": "north"}),
    ("billing", "ledger", "db.fast", 3, {"group": "ledger-db"}),
    ("billing", "worker", "large", 9, {}),
    ("storefront", "checkout", "pinned", 4, {}),
]
CONTAINERS: list[tuple[str, str, str, int, dict[str, Any]]] = [
    ("storefront", "edge", "small", 6, {"image": "docker.io/library/nginx:1.27", "environment": {"TZ": "UTC"}}),
    ("analytics", "store", "medium", 3, {"image": "docker.io/library/redis:7", "command": ["redis-server"]}),
]


def create(tx: Write) -> None:
    for name, fields in PROJECTS.items():
        projects.create(tx, parse(projects.NewProject, {"name": name, **fields}))
    for flavor in Flavor.objects.filter(name="gpu.a100x2"):
        flavors.update(tx, flavor, flavors.FlavorChange(public=False, projects=["research"]))
    users.create(tx, users.NewUser(name=USER, projects={"storefront": "member"}))
    for project, name, policy, scope in GROUPS:
        groups.create(tx, parse(groups.NewGroup, {"project": project, "name": name, "policy": policy, "scope": scope}))
    networks.create(tx)
    wanted = [
        _request(project, name, n, {"flavor": flavor, "image": image, **more})
        for (project, name, flavor, count, more), image in zip(WORKLOADS, cycle(IMAGES), strict=False)
        for n in range(1, count + 1)
    ]
    wanted += [
        _request(project, name, n, {"flavor": flavor, "kind": "container", "zone": CONTAINER_ZONE, **more})
        for project, name, flavor, count, more in CONTAINERS
        for n in range(1, count + 1)
    ]
    requests.create_all(tx, wanted)


def _request(project: str, name: str, n: int, fields: dict[str, Any]) -> NewRequest:
    return parse(NewRequest, {"project": project, "name": f"{name}-{n:02}", **networks.of(project, name), **fields})


def new_password() -> str:
    password = secrets.token_urlsafe(9)
    change = users.UserChange(password=password)
    with ledger.write(COMMAND_LINE) as tx:
        for user in User.objects.filter(name__in=[USER, COLLEAGUE]):
            users.update(tx, user, change)
    return password
