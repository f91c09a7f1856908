from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from portal.pages.fleet import hosts as host_pages
from portal.pages.fleet import impact
from portal.pages.kit import (
    Bulk,
    Button,
    Column,
    Done,
    Editor,
    Filter,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    PairsField,
    admins,
    badges,
    choices,
    fleet_viewers,
    form_view,
    list_view,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from portal.pages.kit.lists import changed_among
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import aggregates as actions
from scheduler.actors import Actor
from scheduler.engine import metadata as keys
from scheduler.errors import NotFound, Refusal
from scheduler.inputs import parse
from scheduler.models import Aggregate, Provider
from scheduler.queries import lookup
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.fleet import aggregates, hosts
from scheduler.queries.imports import exports

KEY_HELP = {
    key + "*" * (key == keys.PROJECTS_PREFIX): f"{known.help} Takes {known.expects}."
    for key, known in keys.KNOWN_KEYS.items()
}


class MetadataForm(PageForm):
    metadata = PairsField(known=KEY_HELP, help_text="Any other key is matched by flavors' extra specs.")

    def values(self) -> Values:
        removed = dict.fromkeys(self.initial.get("metadata", {}))
        return {**self.cleaned_data, "metadata": removed | self.cleaned_data["metadata"]}

    def hints(self) -> list[str]:
        return list(keys.hints(self.cleaned_data["metadata"]).values())


class AggregateForm(MetadataForm):
    field_order = side_by_side = ("name", "zone")

    name = forms.CharField()
    zone = forms.CharField(required=False, help_text=f"If its hosts form one. It is kept as the key {keys.ZONE}.")

    def adapt(self, actor: Actor) -> None:
        self.initial["metadata"] = {k: v for k, v in self.initial.get("metadata", {}).items() if k != keys.ZONE}

    def clean(self) -> None:
        zone, as_row = self.cleaned_data.get("zone"), self.cleaned_data.get("metadata", {}).get(keys.ZONE)
        if zone and as_row and zone != as_row and "zone" in self.changed_data:
            self.add_error("zone", f"The metadata below gives the zone '{as_row}'. Keep one of the two.")

    def values(self) -> Values:
        values = super().values()
        zone = values.pop("zone")
        values["metadata"].setdefault(keys.ZONE, zone or None)
        return values

    def show(self, refusal: Refusal) -> None:
        refusal.errors = {path.replace(f"metadata.{keys.ZONE}", "zone"): each for path, each in refusal.errors.items()}
        super().show(refusal)


class HostNamesForm(PageForm):
    add = NamesField(label="Hosts", rows=8, required=True, help_text="Names or ids, one on each line or with commas.")


def with_totals(actor: Actor, rows: Sequence[Aggregate]) -> list[dict[str, Any]]:
    """Lighter than `aggregates.describe`, which names every member."""
    snapshot = snapshots.current()
    use, members = usage.Usage(snapshot), usage.roots_by_aggregate(snapshot.topology)
    return [
        {"id": row.id, "name": row.name, "zone": row.zone, "metadata": row.metadata, **use.totals(members[str(row.id)])}
        for row in rows
        if str(row.id) in members
    ]


def _by_total(figure: Callable[[usage.Totals], float]) -> Callable[[UUID], float]:
    snapshot = snapshots.current()
    use, members = usage.Usage(snapshot), usage.roots_by_aggregate(snapshot.topology)
    return lambda id: figure(use.totals(members[str(id)])) if str(id) in members else 0


def _share(resource_class: str, totals: usage.Totals) -> float:
    return totals["used"].get(resource_class, 0) / max(totals["capacity"].get(resource_class, 0), 1)


editor = Editor(
    "aggregate",
    aggregates,
    actions,
    AggregateForm,
    actions.NewAggregate,
    actions.AggregateChange,
    deleting="The hosts stay, and lose this metadata.",
    review=impact.review,
)

LISTING = Listing(
    "aggregate",
    SimpleNamespace(visible=aggregates.visible, Filters=aggregates.Filters, describe=with_totals),
    columns=[
        name_column("aggregate"),
        Column("Zone", "zone", sort="zone", css="nowrap"),
        Column("Hosts", "hosts", sort=partial(_by_total, lambda totals: totals["hosts"]), css="number"),
        *(
            Column(
                badges.class_label(name),
                partial(badges.usage_in, resource_class=name),
                sort=partial(_by_total, partial(_share, name)),
            )
            for name in badges.COMMON_CLASSES
        ),
        Column("Metadata", lambda aggregate: badges.labels(aggregate["metadata"], 3)),
    ],
    filters=[
        Filter("zone", "Zone", choices.zones),
        Filter("host", "Host", suggest="host"),
        Filter("key", "Metadata key"),
    ],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "aggregates"),
    empty="An aggregate gives a set of hosts a zone, an overcommit ratio, or tags that flavors can ask for.",
    live="*",
)


@page(fleet_viewers)
def aggregate_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=True))


def _hosts_listing(id: UUID, label: str, verb: str, done: str, empty: str) -> Listing:
    def run(tx: Write, rows: list[Provider], values: Values) -> None:
        host_pages.change_membership(tx, aggregates.find(tx.actor, str(id)), verb, rows)

    change = Bulk(label, run, done, review=impact.review, most=host_pages.MOST_AT_ONCE)
    return replace(host_pages.LISTING, bulk=[change], empty=empty)


@page(fleet_viewers)
def aggregate_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor, row = request.actor, aggregates.find(request.actor, str(id))
    hints = keys.hints(row.metadata)
    for aggregate in with_totals(actor, [row]):
        context = {
            "title": row.name,
            "live": "*",
            "aggregate": aggregate,
            "metadata": [(key, value, keys.known_key(key), hints.get(key)) for key, value in row.metadata.items()],
            "other_providers": list(
                row.providers.filter(is_host=False).order_by("name").values_list("name", flat=True)
            ),
        }
        empty = "Its metadata has no effect until it has hosts."
        return list_view(
            request,
            _hosts_listing(id, "Remove from this aggregate", "remove", "Removed {}.", empty),
            rows=hosts.visible(actor).filter(aggregates=row),
            buttons=[Button("Add hosts", url("aggregate-add-hosts", id), "plus")] if actor.is_admin else [],
            template="fleet/aggregate.html",
            context=context,
        )
    raise NotFound(f"{row.name} was deleted a moment ago.")


@page(admins)
def edit_metadata(request: PageRequest, id: UUID) -> HttpResponse:
    row = aggregates.find(request.actor, str(id))

    def save(tx: Write, values: Values) -> Done:
        actions.update(tx, aggregates.find(tx.actor, str(id)), parse(actions.AggregateChange, values))
        return Done(f"Saved the metadata of {row.name}.")

    return form_view(
        request,
        MetadataForm,
        title=f"Edit the metadata of {row.name}",
        initial={"metadata": row.metadata},
        review=impact.review,
        save=save,
        back=url("aggregate", id),
    )


@page(admins)
def add_hosts(request: PageRequest, id: UUID) -> HttpResponse:
    row = aggregates.find(request.actor, str(id))
    buttons = [
        Button("Paste a list of names", url("aggregate-paste-hosts", id), "copy", dialog=True),
        Button(f"Back to {row.name}", url("aggregate", id)),
    ]
    return list_view(
        request,
        _hosts_listing(id, "Add to this aggregate", "add", "Added {}.", "Every host is a member already."),
        rows=hosts.visible(request.actor).exclude(aggregates=row),
        buttons=buttons,
        context={"title": f"Add hosts to {row.name}", "about": "These hosts are not members. Tick those to add."},
    )


@page(admins)
def paste_hosts(request: PageRequest, id: UUID) -> HttpResponse:
    name = aggregates.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        actions.change_hosts(tx, aggregates.find(tx.actor, str(id)), parse(actions.MembershipChange, values))
        named = lookup.resolve_all(Provider.objects.all(), values["add"], "host", "add")
        return changed_among(tx, list({host.id for host in named}), "Added {}.", "host")

    title, back = f"Add hosts to {name}", url("aggregate", id)
    return form_view(request, HostNamesForm, title=title, submit="Add", review=impact.review, save=save, back=back)


routes = [
    *editor.routes(aggregate_list, aggregate_detail),
    path("aggregates/<uuid:id>/metadata/", edit_metadata, name="aggregate-metadata"),
    path("aggregates/<uuid:id>/add/", add_hosts, name="aggregate-add-hosts"),
    path("aggregates/<uuid:id>/paste/", paste_hosts, name="aggregate-paste-hosts"),
]
