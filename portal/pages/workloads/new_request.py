"""The request form, and the panel beside it that says whether the request fits and what quota remains."""

from functools import partial
from typing import Any

from django.http import HttpResponse
from django.template.loader import render_to_string

from portal.pages.kit import Done, PageRequest, badges, form_view, members, page, url
from portal.pages.kit.forms import Values
from portal.pages.workloads.request_forms import RequestForm
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.workloads import requests as actions
from scheduler.actions.workloads.admission import NewRequest
from scheduler.actions.workloads.forecast import ForecastQuestion, forecast
from scheduler.errors import Refusal
from scheduler.inputs import parse
from scheduler.queries.accounting import projects

PREFILLED = ("project", "flavor", "image", "group", "lease", "zone", "kind", "networks")


def _question(values: Values) -> ForecastQuestion:
    fields = {name: value for name, value in values.items() if name not in ("name", "count", "atomic")}
    request = parse(NewRequest, fields | ({"name": values["name"]} if values["name"] else {}))
    return ForecastQuestion(request=request, count=values["count"], atomic=values["atomic"])


def _save(tx: Write, values: Values) -> Done:
    items = _question(values).copies()
    if len(items) == 1:
        row = actions.create(tx, items[0])
        return Done(f"Requested {row.name}.", url("request", row.id))
    rows = actions.create_all(tx, items, atomic=values["atomic"])
    these = {"q": values["name"]} if values["name"] else {"created_at": tx.now.isoformat()}
    return Done(f"Sent {len(rows):,} requests.", url("requests", project=values["project"], **these))


def _preview(request: PageRequest, form: RequestForm) -> str:
    actor, context = request.actor, dict[str, Any]()
    if not form.is_valid():
        context["problem"] = form.problems()
    else:
        values = form.values()
        try:
            context |= {**forecast(actor, _question(values)), "values": values}
            context["size"] = {name: amount for name, amount in context["charge"].items() if name != "requests"}
        except Refusal as refusal:
            form.show(refusal)
            context["problem"] = form.problems()
    if name := form.cleaned_data.get("project"):
        project = projects.describe(actor, [projects.find(actor, name)])[0]
        context |= {"project": project, "quota": _quota_after(project, context.get("charge", {}))}
    return render_to_string("workloads/request_preview.html", context, request)


def _quota_after(project: projects.ProjectView, charge: dict[str, int]) -> list[dict[str, Any]]:
    lines = []
    for name in badges.in_order(project["quota"]):
        limit, used = project["quota"][name], project["used"][name] + charge.get(name, 0)
        lines.append({"name": name, "limit": limit, "used": used, "over": used > limit, "rest": abs(limit - used)})
    return lines


@page(members)
def request_new(request: PageRequest) -> HttpResponse:
    return form_view(
        request,
        RequestForm,
        title="New request",
        submit="Request",
        initial={name: request.GET[name] for name in PREFILLED if name in request.GET},
        preview=partial(_preview, request),
        save=_save,
        back=url("requests"),
    )
