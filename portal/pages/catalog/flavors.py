from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from portal.pages.fleet import hosts as host_pages
from portal.pages.fleet import impact
from portal.pages.kit import (
    AmountsField,
    Column,
    Editor,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    PairsField,
    badges,
    described,
    everyone,
    list_view,
    name_column,
    page,
)
from portal.pages.kit.forms import Values
from scheduler.actions.catalog import flavors as actions
from scheduler.actors import Actor
from scheduler.engine import columns, specs
from scheduler.engine.decide import verdict
from scheduler.engine.hardware import profiles
from scheduler.models import Flavor
from scheduler.queries import filters
from scheduler.queries.accounting import snapshots, usage
from scheduler.queries.catalog import flavors
from scheduler.queries.fleet import hosts
from scheduler.queries.imports import exports
from scheduler.queries.workloads import demands

SPEC_HELP = {
    specs.METADATA_SCOPE: "Tests a key of the host's aggregate metadata, as a key with no scope does.",
    specs.FACT_SCOPE: "Tests one of the host's facts.",
    "trait:": "With a trait's name after the colon. Takes 'required' or 'forbidden'.",
    "resources:": "With a resource class after the colon: sets its amount. 0 removes it.",
    specs.GROUP_POLICY: "'isolate' puts each suffixed group of resources on its own provider. The default is 'none'.",
    "hw:cpu_policy": "'dedicated' claims PCPU and pins each CPU to a core of its own. The default is 'shared'.",
    "hw:numa_nodes": "The number of the guest's NUMA nodes. Each lies on another node of the host.",
    "hw:mem_page_size": "'large', or a size such as 2MB or 1GB, backs its memory with huge pages.",
    **{f"hw:cpu_{level}": f"The number of {level} in a VM's CPU topology." for level in profiles.LEVELS},
    "hw:": "Nova's keys for CPUs and memory keep their meaning. Others are listed as having no effect.",
    "pci_passthrough:alias": "Devices, by their PCI alias and count, as in a100:2,nic:1.",
}
OPERATORS = "A value must match exactly, or start with an operator and a space: >= 8, s!= old, <or> a <or> b."
EMPTY_SIZE = dict.fromkeys(badges.COMMON_CLASSES, "")


class FlavorForm(PageForm):
    name = forms.CharField()
    resources = AmountsField(initial=EMPTY_SIZE)
    extra_specs = PairsField(known=SPEC_HELP, help_text=OPERATORS)
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 1}))
    private = forms.BooleanField(label="Private to the projects below", required=False)
    projects = NamesField(rows=1, help_text="Names, with commas between them. Admins can use every flavor.")

    def adapt(self, actor: Actor) -> None:
        self.initial["private"] = not self.initial.get("public", True)

    def values(self) -> Values:
        values = dict(super().values())
        return {"public": not values.pop("private"), **values}


editor = Editor(
    "flavor",
    flavors,
    actions,
    FlavorForm,
    actions.NewFlavor,
    actions.FlavorChange,
    deleting="Existing requests keep their size and specs.",
    warning=impact.warning,
)


def _amount_column(name: str) -> Column:
    def cell(flavor: flavors.FlavorView) -> str:
        return badges.amount(flavor["resources"][name], name) if name in flavor["resources"] else ""

    def sort() -> Any:
        sizes = dict(Flavor.objects.values_list("id", "resources"))
        return lambda id: sizes.get(id, {}).get(name, 0)

    return Column(badges.class_label(name), cell, sort, "number")


LISTING = Listing(
    "flavor",
    flavors,
    columns=[
        name_column("flavor"),
        *map(_amount_column, badges.COMMON_CLASSES),
        Column("Devices", lambda each: {name: n for name, n in each["resources"].items() if name not in EMPTY_SIZE}),
        Column("Extra specs", lambda flavor: badges.labels(flavor["extra_specs"], 4)),
        Column("Open to", lambda flavor: "Everyone" if flavor["public"] else "Some projects", sort="public"),
    ],
    bulk=[editor.bulk_delete()],
    export=partial(exports.table, "flavors"),
    empty="A flavor is a named size that requests can ask for. Admins add them.",
)


@page(everyone)
def flavor_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, buttons=editor.buttons(request.actor, importable=True))


@page(everyone)
def flavor_detail(request: PageRequest, id: UUID) -> HttpResponse:
    row, flavor = described(flavors, request.actor, id)
    context = {"title": flavor["name"], "live": "*", "flavor": flavor, "row": row}
    if not request.actor.sees_fleet:
        return render(request, "catalog/flavor.html", context)
    snapshot, demand = snapshots.current(), demands.of_flavor(row)
    usable = usage.verdict_if_empty(snapshot.topology, demand)
    context |= {
        "funnel": {"hosts": int(columns.hosts(snapshot.topology).sum()), "rules": usable.steps},
        "usable": int(usable.passing.sum()),
        "with_room": int(verdict(snapshot, demand).passing.sum()),
    }
    # A disabled host is not among those that a flavor can use.
    bulk = [action for action in host_pages.LISTING.bulk if action.label != "Enable"]
    return list_view(
        request,
        replace(
            host_pages.LISTING,
            bulk=bulk,
            empty="No host allows this flavor and is large enough. The funnel above says why.",
        ),
        rows=filters.apply(hosts.Filters, {"flavor": str(id)}, hosts.visible(request.actor)),
        template="catalog/flavor.html",
        context=context,
    )


routes = editor.routes(flavor_list, flavor_detail)
