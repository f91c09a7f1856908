"""A running domain's totals, as its host sees them."""

from collections.abc import Mapping

import libvirt
from defusedxml.ElementTree import fromstring

from scheduler.agent.load.counters import Counters

WANTED = libvirt.VIR_DOMAIN_STATS_CPU_TOTAL | libvirt.VIR_DOMAIN_STATS_BALLOON | libvirt.VIR_DOMAIN_STATS_VCPU
# Without NOWAIT, one guest that is migrating or frozen would hold up the figures of all.
FLAGS = libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_RUNNING | libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_NOWAIT


def of(xml: str, stats: Mapping[str, int]) -> Counters | None:
    """None while libvirt cannot say, as during some steps of a move."""
    # Huge pages are all taken at the start, and are no part of the process's resident size.
    on_huge_pages = fromstring(xml).find("memoryBacking/hugepages") is not None
    size = stats.get("balloon.maximum")
    held = size if on_huge_pages else stats.get("balloon.rss")
    if size is None or held is None or "cpu.time" not in stats:
        return None
    delays = [value for name, value in stats.items() if name.startswith("vcpu.") and name.endswith(".delay")]
    waited = sum(delays) / len(delays) / 1e9 if delays else None
    return Counters(stats["cpu.time"] / 1e9, min(held, size) // 1024, waited)
