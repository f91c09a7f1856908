"""A shared bridge network, and overlays of which two have the same range. The simulated hosts build no links."""

from typing import Any

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.networks import networks
from scheduler.inputs import parse

NETWORKS: list[dict[str, Any]] = [
    {
        "name": "public",
        "kind": "bridge",
        "bridge": "br-public",
        "aggregate": "general",
        "cidr": "203.0.113.0/26",
        "gateway": "203.0.113.1",
        "dns": ["203.0.113.2"],
        "excluded": ["203.0.113.3-203.0.113.9"],
    },
    {"name": "shop", "kind": "overlay", "project": "storefront", "cidr": "10.10.0.0/24"},
    {"name": "pipeline", "kind": "overlay", "project": "analytics", "cidr": "10.10.0.0/24"},
    {"name": "lab", "kind": "overlay", "project": "research", "cidr": "fd00:1ab::/64"},
]
_OWN = {each["project"]: each["name"] for each in NETWORKS if "project" in each}


def create(tx: Write) -> None:
    for fields in NETWORKS:
        networks.create(tx, parse(networks.NewNetwork, fields))


def of(project: str, workload: str) -> dict[str, list[str]]:
    """The fields of a request that connect it."""
    own = [_OWN[project]] if project in _OWN else []
    return {"networks": ["public", *own], "ports": ["8080:80"]} if workload == "edge" else {"networks": own}
