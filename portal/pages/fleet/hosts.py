from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from portal.pages.fleet import agents, foreign_guests, impact, machines
from portal.pages.fleet.host_forms import AggregateChoice, DisableForm, HostForm, without_a_reason
from portal.pages.kit import (
    Bulk,
    Column,
    Done,
    Editor,
    Filter,
    Listing,
    PageRequest,
    admins,
    badges,
    choices,
    described,
    fleet_viewers,
    form_view,
    list_view,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from portal.pages.load import panels
from portal.pages.recovery import fencing
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import aggregates as aggregate_actions
from scheduler.actions.fleet import hosts as actions
from scheduler.actors import Actor
from scheduler.inputs import parse
from scheduler.models import Aggregate, Consumer, Provider
from scheduler.queries import lookup
from scheduler.queries.accounting import claims, snapshots, usage
from scheduler.queries.fleet import aggregates, hosts, provider_trees
from scheduler.queries.imports import exports
from scheduler.queries.leases import leases
from scheduler.queries.scheduling import holds

CONSUMERS_SHOWN = 100
MOST_AT_ONCE = 20_000
DISABLING = "It gets no new requests. What runs there keeps running."

editor = Editor(
    "host",
    hosts,
    actions,
    HostForm,
    actions.NewHost,
    actions.HostChange,
    deleting="Its inventory, traits and children go too. A host that holds claims cannot be deleted.",
    warning=impact.warning,
)


def states(host: hosts.HostView) -> SafeString:
    flags = {"disabled": not host["enabled"], "over_capacity": host["over_capacity"]}
    flags["hot"] = bool(host["load"] and host["load"]["hot"])
    names = [host["state"], *(name for name, raised in flags.items() if raised)]
    return format_html_join(" ", "{}", ((badges.state(name),) for name in names))


def _by_share(resource_class: str) -> Callable[[UUID], float]:
    snapshot = snapshots.current()
    shares, slots = usage.Usage(snapshot).share(resource_class).tolist(), snapshot.topology.slots
    return lambda id: shares[slot] if (slot := slots.get(str(id))) is not None else 0


def _other_classes(host: hosts.HostView) -> SafeString:
    others = [name for name in host["capacity"] if name not in badges.COMMON_CLASSES]
    # The figures come first, since a long label is cut short.
    used, capacity = host["used"], host["capacity"]
    return badges.labels([f"{used[name]:,}/{capacity[name]:,} {badges.class_label(name)}" for name in others], 2)


def set_enabled(tx: Write, rows: list[Provider], values: Values, *, enabled: bool) -> None:
    change = parse(actions.HostChange, {**values, "enabled": enabled})
    actions.update_all(tx, [(host, change) for host in (rows if enabled else without_a_reason(rows))])


def change_membership(tx: Write, aggregate: Aggregate, verb: str, rows: list[Provider]) -> None:
    change = parse(aggregate_actions.MembershipChange, {verb: [str(host.id) for host in rows]})
    aggregate_actions.change_hosts(tx, aggregate, change)


def _membership(label: str, verb: str, done: str) -> Bulk:
    def run(tx: Write, rows: list[Provider], values: Values) -> None:
        change_membership(
            tx, lookup.resolve(aggregates.visible(tx.actor), values["aggregate"], "aggregate"), verb, rows
        )

    return Bulk(label, run, done, AggregateChoice, review=impact.review, most=MOST_AT_ONCE)


LISTING = Listing(
    "host",
    hosts,
    columns=[
        name_column("host"),
        Column("State", states, sort="state"),
        Column("Zone", "zone", css="nowrap"),
        *(
            Column(
                badges.class_label(name), partial(badges.usage_in, resource_class=name), sort=partial(_by_share, name)
            )
            for name in badges.COMMON_CLASSES
        ),
        Column("Devices", _other_classes, css="nowrap"),
        Column("Aggregates", lambda host: badges.links(host["aggregates"], "aggregate", 1), css="nowrap"),
    ],
    filters=[
        Filter("zone", "Zone", choices.zones),
        Filter("aggregate", "Aggregate", suggest="aggregate"),
        Filter("state", "State", Provider.State.choices),
        Filter("enabled", "Availability", [("true", "Enabled"), ("false", "Disabled")]),
        Filter("trait", "Trait"),
    ],
    bulk=[
        _membership("Add to aggregate", "add", "Added {}."),
        _membership("Remove from aggregate", "remove", "Removed {}."),
        Bulk("Enable", partial(set_enabled, enabled=True), "Enabled {}.", most=MOST_AT_ONCE),
        Bulk(
            "Disable",
            partial(set_enabled, enabled=False),
            "Disabled {}.",
            DisableForm,
            warning=impact.warning,
            most=MOST_AT_ONCE,
        ),
        editor.bulk_delete(),
    ],
    export=partial(exports.table, "hosts"),
    empty="Import a file of hosts, add one by hand, or run an agent on one.",
    live="*",
)


@page(fleet_viewers)
def host_list(request: PageRequest) -> HttpResponse:
    enrol = [badges.Button("Enrol hosts", url("join-token-new"), "plug-connected")] if request.actor.is_admin else []
    return list_view(request, LISTING, buttons=[*enrol, *editor.buttons(request.actor, importable=True)])


@page(fleet_viewers)
def host_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, host = described(hosts, request.actor, id)
    context = {
        "title": host["name"],
        "live": "*",
        "host": host,
        "states": states(host),
        "agent": agents.panel(row),
        "fencing": fencing.panel(request.actor, row) if row.kind == Provider.Kind.HYPERVISOR else None,
        "foreign": foreign_guests.panel(request.actor, row) if hasattr(row, "agent") else None,
        "machine": machines.panel(request.actor, row),
        "measured": panels.on_host_page(request, row, host),
        "leases": leases.on_host(row),
        "holds": holds.on_host(request.actor, id),
        "leased": {name: amount for name, amount in host["leased"].items() if amount},
        "providers": provider_trees.of_host(request.actor, row),
        **_consumers(request.actor, row),
    }
    return render(request, "fleet/host.html", context)


def _consumers(actor: Actor, host: Provider) -> dict[str, Any]:
    # A consumer that runs here may also claim from a shared pool, which is outside the tree.
    here = claims.visible(actor).filter(provider__root=host).values_list("consumer_id", flat=True)
    ids = list(dict.fromkeys(here.order_by("id")))
    held = defaultdict(list)
    for claim in claims.describe(actor, list(claims.visible(actor).filter(consumer__in=ids[:CONSUMERS_SHOWN]))):
        held[claim["consumer"]].append(claim)
    unknown = [id for id, own in held.items() if own[0]["consumer_kind"] == Consumer.Kind.UNKNOWN]
    names = {row.id: row.name for row in host.unknown_guests.filter(id__in=unknown)}
    consumers = []
    for own in filter(None, (held[each] for each in ids[:CONSUMERS_SHOWN])):
        amounts: dict[str, dict[str, int]] = defaultdict(dict)
        for claim in own:
            amounts[claim["provider"]][claim["resource_class"]] = claim["amount"]
        consumers.append({**own[0], "guest": names.get(own[0]["consumer"]), "amounts": list(amounts.items())})
    return {"consumers": consumers, "consumer_count": len(ids)}


@page(admins)
def host_switch(request: PageRequest, id: UUID, enabled: bool) -> HttpResponse:
    row, verb = hosts.find(request.actor, str(id)), "Enable" if enabled else "Disable"
    name, state = (
        row.name,
        f"disabled ({row.disabled_reason or 'no reason given'})" if row.disabled_by_admin else "enabled",
    )

    def save(tx: Write, values: Values) -> Done:
        change = parse(actions.HostChange, {**values, "enabled": enabled})
        actions.update(tx, hosts.find(tx.actor, str(id)), change)
        return Done(f"{verb}d {name}.")

    shared: dict[str, Any] = {"title": f"{verb} {name}?", "submit": verb, "save": save, "back": url("host", id)}
    shared["version"] = state, f"Meanwhile {name} was {state}, so nothing was done. Confirm again to go on."
    if enabled:
        return form_view(request, question="It takes new requests again, those that wait included.", **shared)
    return form_view(request, DisableForm, question=DISABLING, warning=impact.warning, **shared)


routes = [
    *editor.routes(host_list, host_detail),
    path("hosts/<uuid:id>/enable/", host_switch, {"enabled": True}, name="host-enable"),
    path("hosts/<uuid:id>/disable/", host_switch, {"enabled": False}, name="host-disable"),
]
