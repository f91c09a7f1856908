"""The start page: the fleet for those who may see it, and a tenant's own work."""

from typing import Any

import orjson
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import PageRequest, badges, everyone, page, url
from portal.pages.kit.charts import AMBER, BLUE, GREEN, chart
from scheduler.actors import Actor
from scheduler.queries.accounting import activity, overview, projects
from scheduler.queries.workloads import requests

RECENT_REQUESTS = 10
PROJECTS_SHOWN = 12
CLASSES_IN_TABLES = 4

# Kind → tone, the noun counted, what is wrong, and the filter that lists them. With none, a page of their own does.
CONCERNS: dict[str, tuple[str, str, str, dict[str, Any] | None]] = {
    "review": ("red", "review", "open, which holds back old orders", None),
    "unknown_guest": ("red", "guest", "that the ledger does not know", None),
    "stalled": ("red", "request", "held up, because no worker is scheduling", {"status": ["REQUESTED_NEW", "WAITING"]}),
    "failover_held": ("red", "failover", "held until an admin decides", {"status": "HELD"}),
    "fencing_unconfirmed": ("red", "failover", "whose host could not be confirmed off", {"status": "UNCONFIRMED"}),
    "failover_stranded": ("red", "failover", "with guests that cannot be restarted", {"status": "STRANDED"}),
    "fencing_test_failed": ("red", "host", "whose fencing method failed its test", {"fencing": "failed"}),
    "quarantined": ("amber", "host", "in quarantine for going down again and again", {"quarantined": "true"}),
    "down": ("red", "host", "down", {"state": "down"}),
    "over_capacity": ("red", "host", "over capacity", {"over_capacity": "true"}),
    "pool_not_mounted": ("red", "pool", "that a host does not have mounted", {"sort": "name"}),
    "unknown_volume": ("amber", "volume", "that the ledger did not know", {"status": "UNKNOWN"}),
    "error": ("red", "request", "in error", {"status": "ERROR"}),
    "long_wait": (
        "amber",
        "request",
        f"waiting over {overview.LONG_WAIT.seconds // 60} minutes",
        {"status": "WAITING", "sort": "since"},
    ),
    "long_move": (
        "amber",
        "move",
        f"open over {overview.LONG_WAIT.seconds // 60} minutes",
        {"status": ["MOVING", "AWAITING_CONFIRM"], "sort": "since"},
    ),
    "stalled_delete": (
        "amber",
        "request",
        "whose delete waits for the host",
        {"status": "REQUESTED_DELETE", "sort": "since"},
    ),
    "clean_failed": ("red", "machine", "whose wipe failed", {"state": "clean_failed"}),
    "degraded": ("amber", "lease", "degraded", {"degraded": "true"}),
    "uncovered": ("amber", "ha guest", "that a failover would not restart", None),
    "reserve_short": ("amber", "aggregate", "without the room for failures that it should keep", None),
    "conflict": ("amber", "host", "with conflicting metadata", {"conflict": "true"}),
    "approval": ("blue", "approval", "pending", {"status": "PENDING"}),
    "foreign_guest": ("blue", "guest", "that Moorage did not make", None),
}


@page(everyone)
def home(request: PageRequest) -> HttpResponse:
    if request.actor.sees_fleet:
        return render(request, "accounting/overview_fleet.html", {"title": "Overview", **_fleet(request)})
    return render(request, "accounting/overview_tenant.html", {"title": "Overview", **_own_work(request.actor)})


def _request_figures(counts: dict[str, int]) -> list[dict[str, Any]]:
    groups = {
        "Running": ["RUNNING"],
        "Starting": ["REQUESTED_NEW", "SCHEDULED_DEPLOY", "DEPLOYING"],
        "Waiting": ["WAITING"],
        "In error": ["ERROR"],
    }
    return [
        {"label": label, "count": sum(counts[each] for each in statuses), "url": url("requests", status=statuses)}
        for label, statuses in groups.items()
    ]


def _fleet(request: PageRequest) -> dict[str, Any]:
    actor, period = request.actor, request.GET.get("period", "1h")
    state = overview.overview(actor)
    classes = badges.in_order(state["fleet"]["capacity"])
    heat_class = next((name for name in classes if name == request.GET.get("heat")), None)
    return {
        **state,
        "figures": _request_figures(state["requests"]),
        "ha_total": sum(state["ha_guests"].values()),
        "concerns": [_concern(each) for each in state["attention"]],
        "classes": classes,
        "table_classes": classes[:CLASSES_IN_TABLES],
        "heat_class": heat_class,
        "heat": orjson.dumps(overview.loads(actor, heat_class)).decode(),
        "period": period,
        "periods": list(activity.PERIODS),
        "charts": _charts(activity.activity(actor, period)),
    }


def _concern(concern: overview.Concern) -> dict[str, Any]:
    tone, noun, problem, filters = CONCERNS[concern["kind"]]
    text = f"{badges.counted(concern['count'], noun)} {problem}"
    own_page = url("foreign-guests" if concern["kind"] == "foreign_guest" else "review")
    if concern["kind"] in ("uncovered", "reserve_short"):
        own_page = url("coverage", **{"state": "uncovered"} if concern["kind"] == "uncovered" else {})
    return {**concern, "tone": tone, "text": text, "url": url(f"{noun}s", **filters) if filters else own_page}


def _charts(series: activity.Activity) -> list[dict[str, str]]:
    depth, placed, mean = series["queue_depth"], series["placed"], series["mean_wait_seconds"]
    waited = sum(count * (seconds or 0) for count, seconds in zip(placed, mean, strict=True))
    return [
        chart("Queue depth", f"{depth[-1]:,} now", "", series["times"], ("Queued or waiting", AMBER, "steps", depth)),
        chart("Placements", f"{sum(placed):,} in all", "", series["times"], ("Placed", GREEN, "bars", placed)),
        chart(
            "Time to placement",
            f"mean {waited / sum(placed):,.2f} s" if any(placed) else "none placed",
            "s",
            series["times"],
            ("Mean", BLUE, "line", mean),
            ("Longest", AMBER, "line", series["longest_wait_seconds"]),
        ),
    ]


def _own_work(actor: Actor) -> dict[str, Any]:
    own = requests.visible(actor)
    latest = list(requests.live(own).order_by("-sequence").values_list("id", flat=True)[:RECENT_REQUESTS])
    return {
        "figures": _request_figures(overview.count_by_status(own)),
        "recent": requests.describe(actor, list(own.filter(id__in=latest).order_by("-sequence"))),
        "projects": projects.describe(actor, list(projects.visible(actor).order_by("name")[:PROJECTS_SHOWN])),
    }


routes = [path("", home, name="home")]
