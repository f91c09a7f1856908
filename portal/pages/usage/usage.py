from datetime import timedelta
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from portal.pages.kit import (
    AmountsField,
    Done,
    PageForm,
    PageRequest,
    admins,
    badges,
    everyone,
    form_view,
    page,
    url,
)
from portal.pages.kit.charts import BLUE, chart
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.usage import prices as price_actions
from scheduler.db.names import Natural, natural_key
from scheduler.errors import Invalid
from scheduler.inputs import parse
from scheduler.queries.accounting import projects
from scheduler.queries.usage import history, periods, prices, reports

ROWS_SHOWN = 500
CHARTS_SHOWN = 6
BY = ("project", "request", "flavor", "zone")
_IN_GB = {"MEMORY_MB": 1024, "DISK_GB": 1}


def _given(request: PageRequest, *names: str) -> dict[str, Any]:
    return {name: request.GET[name] for name in names if request.GET.get(name)}


def _hours(hours: dict[str, float], name: str) -> str:
    return f"{hours[name] / _IN_GB.get(name, 1):,.1f}" if name in hours else ""


def _heading(name: str) -> str:
    return f"{badges.class_label(name)} {'GB-hours' if name in _IN_GB else 'hours'}"


def _table(rows: list[Any], by: str, part: str, cost: str) -> dict[str, Any] | None:
    rows = [row for row in rows if row[part]]
    classes = badges.in_order({name for row in rows for name in row[part]})
    totals = {name: sum(row[part].get(name, 0) for row in rows) for name in classes}
    priced = bool(rows and cost and rows[0][cost] is not None)

    def cells(hours: dict[str, float], amount: float | None) -> list[str]:
        return [*(_hours(hours, name) for name in classes), *[f"{amount or 0:,.2f}"] * priced]

    lines = [{"label": row[by], "row": row, "cells": cells(row[part], row.get(cost))} for row in rows]
    total = cells(totals, sum(row.get(cost) or 0 for row in rows))
    return {"heads": list(map(_heading, classes)), "priced": priced, "lines": lines, "total": total} if rows else None


def _months() -> dict[str, dict[str, str | None]]:
    first = timezone.now().date().replace(day=1)
    return {
        "This month": {"start": None, "end": None},
        "Last month": {"start": str((first - timedelta(days=1)).replace(day=1)), "end": str(first)},
        "This year": {"start": str(first.replace(month=1)), "end": None},
    }


@page(everyone)
def usage_page(request: PageRequest) -> HttpResponse:
    actor, given = request.actor, _given(request, "start", "end", "project", "by")
    context: dict[str, Any] = {
        "title": "Usage",
        "given": given,
        "by": given.get("by", BY[0]),
        "choices": BY,
        "months": _months(),
        "projects": projects.visible(actor).order_by(Natural("name")).values_list("id", "name"),
    }
    try:
        question = parse(reports.Question, given | {"limit": ROWS_SHOWN})
        report, more = reports.report(actor, question)
    except Invalid as refusal:
        return render(request, "usage/usage.html", context | {"problem": refusal.message}, status=refusal.status)
    rows: list[Any] = report["results"]
    if question.by == "request":
        rows.sort(key=lambda row: natural_key(row["request"]))
    parts = [
        ("Held", "", "hours", "cost"),
        ("Reserved but unused", "What leases kept, and no guest drew", "unused_lease_hours", "unused_lease_cost"),
        ("Held by moves", "At the end that the guest was not at. It is not priced", "move_hours", ""),
    ]
    tables = [(title, note, table) for title, note, *keys in parts if (table := _table(rows, question.by, *keys))]
    is_partial = report["complete_since"] and report["complete_since"] > report["start"]
    return render(
        request, "usage/usage.html", context | {**report, "more": more, "tables": tables, "is_partial": is_partial}
    )


@page(everyone)
def usage_charts(request: PageRequest) -> HttpResponse:
    """Apart from the figures, which are quicker."""
    past = history.history(request.actor, parse(periods.Period, _given(request, "start", "end", "project")))
    charts = []
    for name in badges.in_order(past["held"])[:CHARTS_SHOWN]:
        held, unit = past["held"][name], " in GB" if name in _IN_GB else ""
        line = ("Held", BLUE, "steps", [round(each / _IN_GB.get(name, 1), 2) for each in held])
        note = f"mean {badges.amount(sum(held) / len(held), name)}"
        charts.append(chart(badges.class_label(name) + unit, note, "", past["times"], line))
    trends = history.trends(request.actor) if request.actor.sees_fleet and not request.GET.get("project") else []
    order = badges.in_order(each["resource_class"] for each in trends)
    shown = [
        {**each, "change": _change(each)}
        for each in sorted(trends, key=lambda each: order.index(each["resource_class"]))
    ]
    return render(request, "usage/charts.html", {"charts": charts, "period": "period chosen", "trends": shown})


def _change(trend: history.ClassTrend) -> str | None:
    if (per_day := trend["per_day"]) is None:
        return None
    amount = badges.amount(abs(per_day), trend["resource_class"])
    return "Level" if amount == "0" else f"{'Up' if per_day > 0 else 'Down'} {amount} a day"


class _PricesField(AmountsField):
    headings = ("Resource class", "Price of one for an hour")

    def cells(self, value: Any) -> list[object]:
        return [value if isinstance(value, str) else f"{value:.12f}".rstrip("0").rstrip(".")]

    def read(self, key: str, cells: list[str]) -> Any:
        return cells[0] or None


class PricesForm(PageForm):
    currency = forms.CharField(required=False, help_text="Only a label, such as EUR.")
    prices = _PricesField(
        help_text="MEMORY_MB is priced by the MB, and DISK_GB by the GB. With none, reports show no cost."
    )


@page(admins)
def edit_prices(request: PageRequest) -> HttpResponse:
    def save(tx: Write, values: Values) -> Done:
        price_actions.update(tx, parse(price_actions.PriceChange, values))
        return Done("Saved the prices.")

    question, initial = "They apply to every report, of past periods too.", prices.describe(prices.stored())
    return form_view(
        request, PricesForm, title="Prices", question=question, initial=initial, save=save, back=url("usage")
    )


routes = [
    path("usage/", usage_page, name="usage"),
    path("usage/charts/", usage_charts, name="usage-charts"),
    path("usage/prices/", edit_prices, name="prices"),
]
