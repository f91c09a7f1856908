"""The result of an import in one line, for pages and terminals."""

from collections.abc import Mapping
from typing import Any

IRONIC_LIST_COMMAND = "openstack baremetal node list --long --limit 0 -f json"


def of_rows(result: Mapping[str, Any]) -> str:
    counts = f"{result['created']:,} created, {result['updated']:,} updated, {result['unchanged']:,} unchanged"
    return f"{result['kind'].capitalize()}: {counts}."


def of_nodes(result: Mapping[str, Any]) -> str:
    counts = (f"{count:,} {what}" for what, count in result.items() if what != "nodes" and type(count) is int and count)
    return f"Nodes: {', '.join(counts) or 'none'}."
