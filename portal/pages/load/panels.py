"""Used against claimed, on the pages of a host and a request."""

from collections.abc import Sequence
from typing import Any

from portal.pages.kit import PageRequest, badges
from portal.pages.kit.charts import AMBER, BLUE, GREEN, chart
from scheduler.models import Provider, Request
from scheduler.queries.fleet.hosts import HostView
from scheduler.queries.load import histories
from scheduler.queries.load.histories import GuestUse, LoadHistory
from scheduler.queries.load.levels import LoadView


def on_host_page(request: PageRequest, row: Provider, host: HostView) -> dict[str, Any] | None:
    if row.state == Provider.State.UNMANAGED:
        return None
    period, load = request.GET.get("period", "6h"), host["load"]
    series = histories.of_host(request.actor, row, period)
    return _panel(series, load, period, list(histories.HOST_PERIODS), host=load)


def on_request_page(request: PageRequest, row: Request) -> dict[str, Any] | None:
    if row.host is None or row.host.state == Provider.State.UNMANAGED:
        return None
    period = request.GET.get("period", "24h")
    series = histories.of_guest(row, period)
    return _panel(series, series["latest"], period, list(histories.GUEST_PERIODS))


def _panel(
    series: LoadHistory, now: LoadView | GuestUse | None, period: str, periods: list[str], host: LoadView | None = None
) -> dict[str, Any]:
    cpus = memory = pressure = "unknown now"
    if now:
        cpus = f"{now['cpus']:,.2f}" + (f" of {host['total_cpus']:,}" if host else "") + " busy now"
        whole = f" of {badges.amount(host['total_memory_mb'], 'MEMORY_MB')}" if host else ""
        memory, pressure = f"{badges.amount(now['memory_mb'], 'MEMORY_MB')}{whole} now", "time spent waiting"
    times = series["times"]
    charts = [
        chart(
            "CPUs",
            cpus,
            "",
            times,
            ("Used", BLUE, "bars", series["cpus"]),
            ("Peak", AMBER, "dashes", series["peak_cpus"]),
            ("Claimed", GREEN, "dashes", series["claimed_cpus"]),
        ),
        chart(
            "Memory",
            memory,
            "GB",
            times,
            ("Used", BLUE, "bars", _scaled(series["memory_mb"], 1 / 1024)),
            ("Claimed", GREEN, "dashes", _scaled(series["claimed_memory_mb"], 1 / 1024)),
        ),
        chart(
            "Pressure",
            pressure if _has_values(series["cpu_pressure"]) else "not reported",
            "%",
            times,
            ("For CPUs", BLUE, "dashes", _scaled(series["cpu_pressure"], 100)),
            ("For memory", AMBER, "dashes", _scaled(series["memory_pressure"], 100)),
        ),
    ]
    shown = charts if _has_values(series["cpus"]) else []
    return {"charts": shown, "period": period, "periods": periods, "simulated": series["simulated"], "host": host}


def _has_values(values: Sequence[float | None]) -> bool:
    return any(value is not None for value in values)


def _scaled(values: Sequence[float | None], factor: float) -> list[float | None]:
    return [None if value is None else round(value * factor, 3) for value in values]
