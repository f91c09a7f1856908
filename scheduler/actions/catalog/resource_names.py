"""The names of traits and resource classes: the standard ones, and any that start with CUSTOM_."""

import difflib
from collections.abc import Collection

import os_resource_classes
import os_traits

from scheduler.engine.records import CUSTOM
from scheduler.engine.specs import Specs
from scheduler.errors import Invalid
from scheduler.models import ResourceClass, Trait

STANDARD_TRAITS = frozenset(os_traits.get_traits())
STANDARD_CLASSES = frozenset(os_resource_classes.STANDARDS)
# Nova turns this into claims. Parsing lets it pass, so that rows stored with it still load.
_DEVICE_SPECS = frozenset(["accel:device_profile"])


def in_order(names: Collection[str]) -> list[str]:
    """Standard names before custom ones, as Placement lists them."""
    return sorted(names, key=lambda name: (name.startswith(CUSTOM), name))


def _custom(names: Collection[str], standard: frozenset[str], noun: str, field: str) -> list[str]:
    custom = sorted(set(names) - standard)
    for name in custom:
        if not name.startswith(CUSTOM) or name == CUSTOM:
            close = difflib.get_close_matches(name.upper(), standard, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise Invalid(f"{name} is not a standard {noun}. {hint}Your own start with {CUSTOM}.", field=field)
    return custom


def check_classes(names: Collection[str], field: str) -> list[str]:
    return _custom(names, STANDARD_CLASSES, "resource class", field)


def check_traits(names: Collection[str], field: str) -> list[str]:
    return _custom(names, STANDARD_TRAITS, "trait", field)


def check_specs(resources: Collection[str], specs: Specs, field: str = "extra_specs") -> None:
    if specs.refusal:
        key, message = specs.refusal
        raise Invalid(message, field=f"{field}.{key}")
    for key in sorted(_DEVICE_SPECS.intersection(specs.inert)):
        raise Invalid(
            f"Moorage does not claim devices by {key}, so a guest could land on a host without one. Replace this spec "
            "with pci_passthrough:alias, or with one like resources:PGPU=1.",
            field=f"{field}.{key}",
        )
    check_classes(resources, "resources")
    check_classes(specs.query.totals(), field)
    check_traits(
        specs.required_traits.union(specs.query.root_forbidden, *(p.forbidden for p in specs.query.parts)), field
    )


def register_classes(names: Collection[str], field: str) -> None:
    ResourceClass.objects.bulk_create(
        [ResourceClass(name=n) for n in check_classes(names, field)], ignore_conflicts=True
    )


def register_traits(names: Collection[str], field: str) -> None:
    Trait.objects.bulk_create([Trait(name=name) for name in check_traits(names, field)], ignore_conflicts=True)
