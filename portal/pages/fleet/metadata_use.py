from django.http import HttpResponse
from django.urls import path
from django.utils.html import format_html

from portal.pages.kit import Column, Filter, Listing, PageRequest, badges, fleet_viewers, list_view, page, url
from scheduler.engine import metadata as keys
from scheduler.queries.fleet import metadata_use
from scheduler.queries.fleet.metadata_use import MetadataUse


def _key(use: MetadataUse) -> str:
    return format_html('<a href="{}">{}</a>', url("metadata", key=use["key"]), use["key"])


def _value(use: MetadataUse) -> str:
    if use["value"] is None:
        return format_html('<span class="state tone-amber">{}</span>', "No aggregate satisfies these flavors")
    return use["value"]


def _effect(use: MetadataUse) -> str:
    known = keys.known_key(use["key"])
    return known.help.partition(". ")[0].rstrip(".") if known else "Matched by extra specs"


LISTING = Listing(
    "key and value",
    None,
    plural="keys and values",
    columns=[
        Column("Key", _key, sort="key", css="name"),
        Column("Value", _value, sort="value"),
        Column("Hosts", "hosts", sort="hosts", css="number"),
        Column("Aggregates", lambda use: badges.links(use["aggregates"], "aggregate", 6)),
        Column("Flavors that depend on it", lambda use: badges.links(use["flavors"], "flavor", 12)),
        Column("Effect", _effect, css="sentence"),
    ],
    filters=[Filter("key", "Key")],
    empty="Give an aggregate some metadata, and it shows here with the flavors that depend on it.",
    live="aggregate/ flavor/ host/",
)


@page(fleet_viewers)
def metadata_list(request: PageRequest) -> HttpResponse:
    uses = metadata_use.uses(request.actor, q=request.GET.get("q", "").strip(), key=request.GET.get("key", "").strip())
    context = {"title": "Metadata", "about": "Where each key and value is used, and which flavors depend on it."}
    return list_view(request, LISTING, rows=uses, context=context)


routes = [path("metadata/", metadata_list, name="metadata")]
