"""The audit log: who changed what, with before and after."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from portal.pages.kit import Column, Filter, Listing, PageRequest, badges, fleet_viewers, list_view, page
from portal.pages.search import NOUNS
from scheduler.actors import Actor
from scheduler.queries.accounting import audit
from scheduler.queries.accounting.audit import AuditEntryView

LATEST_SHOWN = 5
LINES_UNFOLDED = 4
LONGEST_LIST = 20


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


def _object(entry: AuditEntryView) -> object:
    if entry["noun"] in NOUNS and entry["after"] is not None:
        return badges.link(entry["object_name"], entry["noun"], entry["object_id"])
    return entry["object_name"]


LISTING = Listing(
    "audit entry",
    audit,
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
    filters=[
        Filter("actor", "Who"),
        Filter("verb", "Did"),
        Filter("noun", "Kind"),
    ],
    empty="Each change by a person or a token is recorded here.",
    live="*",
)


@page(fleet_viewers)
def audit_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, context={"title": "Audit log"})


routes = [path("audit/", audit_list, name="audit")]
