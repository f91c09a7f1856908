"""A server's metadata and tags."""

from collections.abc import Callable
from typing import Annotated

from django.http import HttpResponse
from pydantic import Field, RootModel

from portal.http.protocols import empty
from portal.openstack.calls import Call, reply
from portal.openstack.compute import server_views, servers
from portal.openstack.compute.server_bodies import Metadata, Tag, require_few_enough
from scheduler.actions.accounting.ledger import Write
from scheduler.errors import Invalid, NotFound
from scheduler.models import Request

TAGS = 26
"""The microversion that has them first."""


class _Metadata(RootModel[Metadata]):
    pass


class _Tags(RootModel[Annotated[list[Tag], Field(max_length=1000)]]):
    pass


def _set_metadata(call: Call, server: str, wanted: Callable[[Request], dict[str, str]]) -> dict[str, str]:
    def perform(tx: Write, row: Request) -> dict[str, str]:
        require_few_enough(metadata := wanted(row))
        return servers.edit(tx, row, {"metadata": metadata}).metadata

    return servers.change(call, server, perform)


def _item(row: Request, key: str) -> str:
    if key not in row.metadata:
        raise NotFound(f"The server has no metadata '{key}'.")
    return row.metadata[key]


def list_metadata(call: Call, server: str) -> HttpResponse:
    return reply({"metadata": server_views.find(call, server).metadata})


def add_metadata(call: Call, server: str) -> HttpResponse:
    given = call.body(_Metadata, "metadata").root
    return reply({"metadata": _set_metadata(call, server, lambda row: row.metadata | given)})


def replace_metadata(call: Call, server: str) -> HttpResponse:
    given = call.body(_Metadata, "metadata").root
    return reply({"metadata": _set_metadata(call, server, lambda row: given)})


def read_item(call: Call, server: str, key: str) -> HttpResponse:
    return reply({"meta": {key: _item(server_views.find(call, server), key)}})


def put_item(call: Call, server: str, key: str) -> HttpResponse:
    if (given := call.body(_Metadata, "meta").root).keys() != {key}:
        raise Invalid(f"meta must have the one key '{key}'.")
    _set_metadata(call, server, lambda row: row.metadata | given)
    return reply({"meta": given})


def delete_item(call: Call, server: str, key: str) -> HttpResponse:
    def without(row: Request) -> dict[str, str]:
        _item(row, key)
        return {name: value for name, value in row.metadata.items() if name != key}

    _set_metadata(call, server, without)
    return empty()


def _set_tags(call: Call, server: str, wanted: Callable[[Request], list[str]]) -> tuple[list[str], list[str]]:
    """Gives them before and after."""
    call.require_version(TAGS)
    return servers.change(call, server, lambda tx, row: (row.tags, servers.edit(tx, row, {"tags": wanted(row)}).tags))


def _without_tag(row: Request, tag: str) -> list[str]:
    if tag not in row.tags:
        raise NotFound(f"The server has no tag '{tag}'.")
    return [each for each in row.tags if each != tag]


def list_tags(call: Call, server: str) -> HttpResponse:
    call.require_version(TAGS)
    return reply({"tags": server_views.find(call, server).tags})


def replace_tags(call: Call, server: str) -> HttpResponse:
    given = call.body(_Tags, "tags").root
    return reply({"tags": _set_tags(call, server, lambda row: given)[1]})


def delete_tags(call: Call, server: str) -> HttpResponse:
    _set_tags(call, server, lambda row: [])
    return empty()


def check_tag(call: Call, server: str, tag: str) -> HttpResponse:
    call.require_version(TAGS)
    _without_tag(server_views.find(call, server), tag)
    return empty()


def put_tag(call: Call, server: str, tag: str) -> HttpResponse:
    given = call.parsed(_Tags, [tag]).root
    before, after = _set_tags(call, server, lambda row: list(dict.fromkeys([*row.tags, *given])))
    response = empty(204 if before == after else 201)
    response["Location"] = call.request.build_absolute_uri()
    return response


def delete_tag(call: Call, server: str, tag: str) -> HttpResponse:
    _set_tags(call, server, lambda row: _without_tag(row, tag))
    return empty()
