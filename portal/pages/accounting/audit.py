"""The audit log: who changed what, with before and after."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from portal.accounts import users
from portal.pages.kit import Column, Filter, Listing, PageRequest, badges, list_view, managers, page
from portal.pages.search import NOUNS
from scheduler.actors import Actor
from scheduler.db.names import Natural
from scheduler.models import AuditEntry
from scheduler.queries.accounting import audit
from scheduler.queries.accounting.audit import AuditEntryView

LATEST_SHOWN = 5
LINES_UNFOLDED = 4
LONGEST_LIST = 20
MAX_ACTORS_OFFERED = 500


def differences(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each field that differs, by its dotted path. Of two lists, only what was taken out and what was put in."""
    if before == after or not (before or after or before == 0 or after == 0):
        return
    if isinstance(before or after, Mapping) and isinstance(after or before, Mapping):
        before, after = before or {}, after or {}
        for key in {**before, **after}:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list):
        old, new = set(map(str, before)), set(map(str, after))
        yield path, sorted(old - new), sorted(new - old)
    else:
        yield path, before, after


def _side(tag: str, value: Any) -> str:
    if value is None or value == "" or value == []:
        return ""
    if isinstance(value, list):
        more = f" and {len(value) - LONGEST_LIST:,} more" if len(value) > LONGEST_LIST else ""
        value = ", ".join(map(str, value[:LONGEST_LIST])) + more
    if isinstance(value, str):
        value = badges.local_times(re.sub(r"(?<=T\d\d:\d\d:\d\d)\.\d+", "", value))
    word = {"del": "was", "ins": "now"}[tag]
    return format_html('<{0}><span class="visually-hidden">{1} </span>{2}</{0}>', tag, word, badges.text(value))


def changes(entry: AuditEntryView) -> SafeString:
    found = [
        (name, _side("del", old), _side("ins", new)) for name, old, new in differences(entry["before"], entry["after"])
    ]
    lines = format_html('<ul class="changes">{}</ul>', format_html_join("", "<li><span>{}</span> {} {}</li>", found))
    if len(found) <= LINES_UNFOLDED:
        return lines
    return format_html("<details><summary>{} fields</summary>{}</details>", len(found), lines)


def latest(actor: Actor, object_id: UUID) -> list[dict[str, Any]]:
    rows = audit.visible(actor).filter(object_id=object_id).order_by("-id")[:LATEST_SHOWN]
    return [{**entry, "changes": changes(entry)} for entry in audit.describe(actor, list(rows))]


def _object(entry: dict[str, Any]) -> object:
    name = entry["object_name"]
    return badges.link(name, entry["noun"], entry["object_id"]) if entry["has_page"] else name


def _with_pages(actor: Actor, entries: list[AuditEntryView]) -> set[UUID]:
    """The objects of these entries that still exist, and that the actor can open."""
    ids = [entry["object_id"] for entry in entries]
    hidden = [*["user"] * (not actor.sees_accounts), *["host", "aggregate", "pool"] * (not actor.sees_fleet)]
    sources = [source for noun, source in NOUNS.items() if noun not in hidden]
    first, *others = (
        each.visible(actor).prefetch_related(None).filter(id__in=ids).values_list("id") for each in sources
    )
    return {id for (id,) in first.union(*others)}


def _describe(actor: Actor, rows: list[AuditEntry]) -> list[dict[str, Any]]:
    entries = audit.describe(actor, rows)
    with_pages = _with_pages(actor, entries)
    return [{**entry, "has_page": entry["object_id"] in with_pages} for entry in entries]


LISTING = Listing(
    "audit entry",
    SimpleNamespace(visible=audit.visible, Filters=audit.Filters, describe=_describe),
    plural="audit entries",
    order="-id",
    columns=[
        Column("Time", "time", sort="id"),
        Column("Who", "actor", sort="actor", css="nowrap"),
        Column("Did", "verb", sort="verb", css="nowrap"),
        Column("Kind", "noun", sort="noun", css="nowrap"),
        Column("Object", _object, sort="object_name", css="name"),
        Column("Before and after", changes),
    ],
    empty="Each change by a person or a token is recorded here.",
    live="*",
)


@page(managers)
def audit_list(request: PageRequest) -> HttpResponse:
    words = audit.words_in_use(request.actor)
    verbs = sorted({"created", "updated", "deleted", *words["verb"]})
    # Users come first, since a large fleet's agents alone would fill the list.
    people = (
        users.visible(request.actor).prefetch_related(None).order_by(Natural("name")).values_list("name", flat=True)
    )
    actors = list(dict.fromkeys([*people[:MAX_ACTORS_OFFERED], *words["actor"]]))
    filters = [
        Filter("actor", "User", [(name, name) for name in actors[:MAX_ACTORS_OFFERED]]),
        Filter("verb", "Action", [(verb, badges.state_label(verb)) for verb in verbs]),
        Filter("noun", "Kind", [(noun, badges.state_label(noun)) for noun in sorted({*NOUNS, *words["noun"]})]),
        Filter("since", "From", is_date=True),
        Filter("before", "Before", is_date=True),
    ]
    listing = replace(LISTING, filters=filters)
    if "export" in request.GET:
        listing = replace(listing, source=audit)
    return list_view(request, listing, context={"title": "Audit log"})


routes = [path("audit/", audit_list, name="audit")]
