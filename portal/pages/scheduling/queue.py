"""The queue in order, the holds, and each project's share against its use."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.kit import PageRequest, badges, everyone, page
from portal.pages.kit.charts import AMBER, BLUE, chart
from scheduler.actors import Actor
from scheduler.models import Request, Status
from scheduler.queries.scheduling import holds, outlook, shares, waiting

PER_PAGE = 50
PROJECTS_SHOWN = 30
PROJECTS_CHARTED = 3


@page(everyone)
def queue_page(request: PageRequest) -> HttpResponse:
    actor, project, period = request.actor, request.GET.get("project"), request.GET.get("period", "1h")
    paging = Paginator(waiting.places(actor, project), PER_PAGE).get_page(request.GET.get("page"))
    standings = shares.describe(actor)
    own = [each for each in standings if project in (each["project"], str(each["project_id"]))]
    context: dict[str, Any] = {
        "title": "Queue",
        "project": own[0]["project"] if own else project,
        "paging": paging,
        "waiting": waiting.describe(actor, list(paging)),
        "holds": holds.describe(actor, list(holds.visible(actor))),
        "shares": standings[:PROJECTS_SHOWN],
        "more_projects": len(standings[PROJECTS_SHOWN:]),
    }
    if actor.sees_fleet:
        charts = _charts(shares.history(actor, period), own or standings[:PROJECTS_CHARTED])
        context |= {"charts": charts, "period": period, "periods": list(shares.STEP_MINUTES)}
    return render(request, "scheduling/queue.html", context)


def _charts(history: shares.History, shown: list[shares.ShareView]) -> list[dict[str, str]]:
    def percents(parts: list[float | None]) -> list[float | None]:
        return [part and round(100 * part, 2) for part in parts]

    past = {each["project_id"]: each for each in history["projects"]}
    return [
        chart(
            view["project"],
            f"holds {badges.part(view['part_held'])}",
            "%",
            history["times"],
            ("Held", BLUE, "steps", percents(series["part_held"])),
            ("Due while it waits", AMBER, "dashes", percents(series["part_due"])),
        )
        for view in shown
        if (series := past.get(view["project_id"]))
    ]


def on_request_page(actor: Actor, request: Request) -> dict[str, Any] | None:
    if request.status != Status.WAITING or not (place := outlook.current().by_request.get(request.id)):
        return None
    own = holds.describe(actor, list(holds.visible(actor).filter(request_id=place.request_id)))
    return {"why": place.why, "count": place.count, "hold": next(iter(own), None)}


routes = [path("queue/", queue_page, name="queue")]
