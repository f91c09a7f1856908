from functools import partial
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from portal.pages.kit import (
    Column,
    Editor,
    Listing,
    NamesField,
    PageForm,
    PageRequest,
    badges,
    described,
    everyone,
    list_view,
    name_column,
    page,
)
from scheduler.actions.catalog import pci_aliases as actions
from scheduler.queries.catalog import pci_aliases
from scheduler.queries.imports import exports

NUMA_POLICIES = {
    "legacy": "On one of the guest's NUMA nodes, or on none",
    "required": "On one of the guest's NUMA nodes",
    "preferred": "Anywhere, but on the guest's NUMA nodes if possible",
}
DEVICE_TYPES = {"": "Any", "type-PCI": "Any (type-PCI)", "type-PF": "Physical function", "type-VF": "Virtual function"}


class PciAliasForm(PageForm):
    side_by_side = ("vendor_id", "product_id")

    name = forms.CharField(help_text="A flavor or a request then asks for two with pci_passthrough:alias=NAME:2.")
    vendor_id = forms.CharField(required=False, help_text="As lspci -nn shows it, such as 10de.")
    product_id = forms.CharField(required=False)
    resource_class = forms.CharField(
        required=False, help_text="The class that the hosts' hardware files give the device, if they name one."
    )
    traits = NamesField(rows=1, help_text="Each device must have all of these.")
    device_type = forms.ChoiceField(label="SR-IOV", choices=DEVICE_TYPES.items(), required=False)
    numa_policy = forms.ChoiceField(label="Where the device is", choices=NUMA_POLICIES.items(), initial="legacy")


editor = Editor(
    "pci-alias",
    pci_aliases,
    actions,
    PciAliasForm,
    actions.NewPciAlias,
    actions.PciAliasChange,
    deleting="Existing requests keep their devices. An alias that a flavor names cannot be deleted.",
    label="PCI alias",
    plural="pci-aliases",
)

LISTING = Listing(
    "PCI alias",
    pci_aliases,
    columns=[
        name_column("pci-alias"),
        Column("Device", lambda alias: alias["vendor_id"] and f"{alias['vendor_id']}:{alias['product_id']}"),
        Column("Claims", "claimed_class"),
        Column("Traits", lambda alias: badges.labels(alias["traits"], 4)),
        Column("Flavors", lambda alias: badges.links(alias["flavors"], "flavor", 4)),
    ],
    bulk=[editor.bulk_delete()],
    live="pci-alias/",
    plural="PCI aliases",
    export=partial(exports.table, "pci-aliases"),
    empty="An alias names a kind of PCI device, for the spec pci_passthrough:alias. Admins add them.",
)


@page(everyone)
def alias_list(request: PageRequest) -> HttpResponse:
    buttons = editor.buttons(request.actor, importable=True)
    return list_view(request, LISTING, buttons=buttons, context={"title": LISTING.nouns})


@page(everyone)
def alias_detail(request: PageRequest, id: UUID) -> HttpResponse:
    _, alias = described(pci_aliases, request.actor, id)
    context = {"title": alias["name"], "live": f"pci-alias/{id}", "alias": alias}
    return render(request, "catalog/pci_alias.html", context | {"placing": NUMA_POLICIES[alias["numa_policy"]]})


routes = editor.routes(alias_list, alias_detail)
