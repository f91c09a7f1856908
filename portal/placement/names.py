"""The lists of traits and resource classes."""

from typing import Any

from django.http import HttpResponse

from portal.http.protocols import empty
from portal.placement import bodies
from portal.placement.calls import Call
from scheduler.actions.catalog import custom_names
from scheduler.actions.catalog.custom_names import CLASSES, TRAITS
from scheduler.errors import Invalid, NotFound


def list_traits(call: Call) -> HttpResponse:
    given, names = call.checked_query("traits", ("name", "associated")), TRAITS.all()
    if "name" in given:
        operator, colon, operand = given["name"][-1].partition(":")
        if not colon:
            raise Invalid("name takes 'in:NAME,NAME' or 'startswith:PREFIX'.")
        # Placement ignores any other operator.
        if operator == "in":
            names = sorted(set(operand.split(",")).intersection(names))
        elif operator == "startswith":
            names = [name for name in names if name.startswith(operand)]
    if "associated" in given:
        wanted = given["associated"][-1].lower()
        if wanted not in ("true", "false"):
            raise Invalid("associated is true or false.")
        in_use = TRAITS.in_use()
        names = [name for name in names if (name in in_use) == (wanted == "true")]
    return call.reply({"traits": names})


def check_trait(call: Call, name: str) -> HttpResponse:
    TRAITS.require([name], NotFound)
    return call.dated(empty())


def put_trait(call: Call, name: str) -> HttpResponse:
    with call.write() as tx:
        created = TRAITS.create(tx, name)
    return call.located(call.dated(empty(201 if created else 204)), f"/traits/{name}")


def delete_trait(call: Call, name: str) -> HttpResponse:
    with call.write() as tx:
        TRAITS.delete(tx, name)
    return empty()


def list_classes(call: Call) -> HttpResponse:
    return call.reply({"resource_classes": [_described(call, name) for name in CLASSES.all()]})


def read_class(call: Call, name: str) -> HttpResponse:
    CLASSES.require([name], NotFound)
    return call.reply(_described(call, name))


def create_class(call: Call) -> HttpResponse:
    name = call.body(bodies.ResourceClass).name
    with call.write() as tx:
        custom_names.create_class(tx, name)
    return call.located(empty(201), f"/resource_classes/{name}")


def put_class(call: Call, name: str) -> HttpResponse:
    if not call.version.has("PUT creates a class instead of renaming it"):
        return _rename_class(call, name)
    with call.write() as tx:
        created = CLASSES.create(tx, name)
    return call.located(empty(201 if created else 204), f"/resource_classes/{name}")


def _rename_class(call: Call, old: str) -> HttpResponse:
    new = call.body(bodies.ResourceClass).name
    with call.write() as tx:
        custom_names.rename_class(tx, old, new)
    return call.reply(_described(call, new))


def delete_class(call: Call, name: str) -> HttpResponse:
    with call.write() as tx:
        CLASSES.delete(tx, name)
    return empty()


def _described(call: Call, name: str) -> dict[str, Any]:
    return {"name": name, "links": [{"rel": "self", "href": f"{call.base}/resource_classes/{name}"}]}
