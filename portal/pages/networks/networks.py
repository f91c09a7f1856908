from functools import partial
from ipaddress import ip_address
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from portal.pages.kit import (
    Column,
    Editor,
    Filter,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    Suggest,
    badges,
    choices,
    described,
    everyone,
    fleet_viewers,
    list_view,
    members,
    name_column,
    page,
    url,
)
from portal.pages.kit.forms import Values
from scheduler.actions.networks import networks as actions
from scheduler.actors import Actor
from scheduler.models import Network
from scheduler.queries.imports import exports
from scheduler.queries.networks import interfaces, networks

SHARED = "Every project"
ADDRESSES_SHOWN = 250
_TOO_MANY_TO_SAY = 2**32


class NetworkForm(PageForm):
    side_by_side = ("name", "project", "kind", "bridge", "cidr", "gateway", "mtu", "aggregate")
    advanced = ("excluded", "mtu", "aggregate")

    name = forms.CharField()
    project = forms.TypedChoiceField(required=False, empty_value=None)
    kind = forms.ChoiceField(
        choices=[("overlay", "Overlay"), ("bridge", "Bridge")],
        help_text="An overlay is private, and agents build it. A bridge is one that your hosts have.",
    )
    bridge = forms.CharField(required=False, empty_value=None, help_text="Its name on the hosts, such as br0.")
    cidr = forms.CharField(label="Range", help_text="Such as 10.0.0.0/24 or fd00:1::/64.")
    gateway = forms.CharField(required=False, empty_value=None, help_text="Without one, there is no default route.")
    dns = NamesField(label="Name servers", rows=1, help_text="Up to three addresses, with commas between them.")
    excluded = NamesField(label="Addresses never to give", help_text="Such as 10.0.0.7, 10.0.0.10-10.0.0.19.")
    mtu = forms.IntegerField(label="MTU", required=False, help_text="By default 1450, or that of the bridge.")
    aggregate = forms.CharField(
        required=False,
        empty_value=None,
        widget=Suggest("aggregate"),
        help_text="If not all hosts reach it.",
    )

    def adapt(self, actor: Actor) -> None:
        is_new, unused = "id" not in self.initial, set[str]()
        if is_new:
            projects = choices.writable_projects(actor)
            self.offer("project", [*projects, *[("", SHARED)] * actor.is_admin])
            self.initial.setdefault("project", next(iter(dict(projects)), ""))
        else:
            unused |= {"project", "kind"} | ({"bridge"} if self.initial["kind"] == "overlay" else set())
        if not actor.is_admin:
            unused |= {"kind", "bridge", "aggregate"}
        elif is_new:
            self.only_when = {"bridge": ("kind", "bridge")}
        for name in unused:
            del self.fields[name]

    def values(self) -> Values:
        return self.cleaned_data if "id" in self.initial else {"kind": "overlay"} | self.cleaned_data


editor = Editor(
    "network",
    networks,
    actions,
    NetworkForm,
    actions.NewNetwork,
    actions.NetworkChange,
    deleting="A network can be deleted only when no request is on it or waits for it.",
    who=members,
)


def _use(network: networks.NetworkView) -> str:
    if network["free"] > _TOO_MANY_TO_SAY:
        return f"{network['used']:,} given"
    return badges.usage(network["used"], network["used"] + network["free"])


def _hosts(network: networks.NetworkView) -> str:
    return badges.link(network["aggregate"], "aggregate") if network["aggregate"] else "All"


LISTING = Listing(
    "network",
    networks,
    columns=[
        name_column("network"),
        Column("Kind", lambda each: each["kind"].capitalize(), sort="kind"),
        Column("Project", lambda each: each["project"] or SHARED, sort="project__name", css="nowrap"),
        Column("Range", "cidr", sort="cidr", css="nowrap"),
        Column("Addresses", _use),
        Column("Hosts", _hosts, who=fleet_viewers),
    ],
    filters=[Filter("project", "Project", choices.project_names), Filter("kind", "Kind", Network.Kind.choices)],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "networks"),
    empty="A network gives its guests their addresses. On an overlay they reach each other, and nobody else does.",
    live="network/ request/ clock",
)


@page(everyone)
def network_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=request.actor.is_admin))


@page(everyone)
def network_detail(request: PageRequest, id: UUID) -> HttpResponse:
    actor = request.actor
    row, network = described(networks, actor, id)
    given = list(interfaces.on_network(actor, row).order_by("-id")[: ADDRESSES_SHOWN + 1])
    shown = interfaces.describe_addresses(given[:ADDRESSES_SHOWN])
    may_request = actor.may_write_in(row.project_id) if row.project_id else members(actor)
    context = {
        "title": row.name,
        # Tenants get no events of the others on a shared network.
        "live": f"network/{id} request/ unknown_guest/ clock",
        "network": network,
        "row": row,
        "use": _use(network),
        "addresses": sorted(shown, key=lambda each: ip_address(each["address"]).packed),
        "has_more": len(given) > ADDRESSES_SHOWN,
        "requests_url": url("requests", network=id),
        "new_request_url": may_request and url("request-new", networks=row.name, project=network["project"] or ""),
        "writable": may_request and (actor.is_admin or bool(row.project_id and not row.bridge)),
    }
    return render(request, "networks/network.html", context)


routes = editor.routes(network_list, network_detail)
