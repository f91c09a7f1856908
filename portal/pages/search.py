"""Finding an object of any kind by its name or id."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.html import format_html_join

from portal.accounts import users
from portal.pages.kit import PageRequest, everyone, page, url
from portal.pages.kit.access import account_viewers, fleet_viewers, require
from scheduler.actors import Actor
from scheduler.db import names
from scheduler.errors import Conflict, Forbidden, NotFound
from scheduler.queries import lookup
from scheduler.queries.accounting import projects
from scheduler.queries.catalog import flavors, images
from scheduler.queries.fleet import aggregates, hosts
from scheduler.queries.leases import leases
from scheduler.queries.networks import networks
from scheduler.queries.storage import pools, volumes
from scheduler.queries.workloads import groups, requests

NOUNS: dict[str, Any] = {
    "host": hosts,
    "aggregate": aggregates,
    "request": requests,
    "lease": leases,
    "flavor": flavors,
    "image": images,
    "group": groups,
    "network": networks,
    "volume": volumes,
    "pool": pools,
    "project": projects,
    "user": users,
}
"""The queries of each noun that has a page named after it, and a list named after its plural."""
SHOWN = 8
SUGGESTED = 20


def _source(noun: str) -> Any:
    if noun not in NOUNS:
        raise NotFound(f"There is nothing of the kind '{noun}'.")
    return NOUNS[noun]


def _typed(request: PageRequest, name: str) -> str:
    return request.GET.get(name, "").replace("\x00", "").strip()[:255]


def _matching(actor: Actor, noun: str, text: str) -> QuerySet:
    if noun == "user":
        require(account_viewers, actor)
    if noun == "pool":
        require(fleet_viewers, actor)
    rows = _source(noun).visible(actor).prefetch_related(None)
    if id := lookup.as_uuid(text):
        return rows.filter(Q(id=id) | Q(name=text))
    if noun == "request":
        return names.search(requests.live(rows), "name", text).order_by("name")  # Too many for a natural order.
    return names.search(rows, "name", text).order_by(names.Natural("name"))


@page(everyone)
def search(request: PageRequest) -> HttpResponse:
    text, found = _typed(request, "q"), {}
    for noun in NOUNS if text else ():
        try:
            found[noun] = list(_matching(request.actor, noun, text).values("id", "name")[: SHOWN + 1])
        except Forbidden:
            continue
    every = [(noun, row) for noun, rows in found.items() for row in rows]
    if len(every) == 1:
        return redirect(every[0][0], every[0][1]["id"])
    kinds = [
        {"noun": noun, "rows": rows[:SHOWN], "all": url(f"{noun}s", q=text) if len(rows) > SHOWN else ""}
        for noun, rows in found.items()
        if rows
    ]
    return render(request, "search.html", {"title": "Search", "text": text, "kinds": kinds})


@page(everyone)
def suggest(request: PageRequest, noun: str) -> HttpResponse:
    found = _matching(request.actor, noun, _typed(request, request.GET.get("field", "q"))).values_list("name")
    return HttpResponse(format_html_join("", '<option value="{}"></option>', found[:SUGGESTED]))


@page(everyone)
def open_by_name(request: PageRequest, noun: str) -> HttpResponse:
    """Most views refer to other objects by name, and a name may hold anything, so it travels in the query."""
    name = _typed(request, "name")
    try:
        return redirect(noun, _source(noun).find(request.actor, name).id)
    except Conflict:
        return redirect(url(f"{noun}s", name=name))


routes = [
    path("search/", search, name="search"),
    path("suggest/<slug:noun>/", suggest, name="suggest"),
    path("open/<slug:noun>/", open_by_name, name="open"),
]
