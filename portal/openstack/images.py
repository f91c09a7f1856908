"""Enough of Glance's API to find an image. Moorage keeps where an image is, and not its data."""

from django.http import HttpResponse

from portal.openstack import paging
from portal.openstack.calls import Call, Json, as_number, by_id, flag, reply, to_the_second
from portal.openstack.front import Service
from scheduler.models import Image
from scheduler.queries import lookup
from scheduler.queries.catalog import images

_FIXED = {"status": "active", "visibility": "public", "container_format": "bare"}


def _described(image: Image) -> Json:
    made, unknown = to_the_second(image.created_at), ("owner", "size", "virtual_size", "checksum", "disk_format")
    return {
        **image.properties,
        **_FIXED,
        **dict.fromkeys(unknown),
        **{name: max(as_number(image.properties.get(name, "")), 0) for name in ("min_ram", "min_disk")},
        "id": image.id,
        "name": image.name,
        "os_hash_algo": "sha256" if image.sha256 else None,
        "os_hash_value": image.sha256 or None,
        "protected": False,
        "os_hidden": False,
        "tags": [],
        "created_at": made,
        "updated_at": made,
        "self": f"/v2/images/{image.id}",
        "file": f"/v2/images/{image.id}/file",
        "schema": "/v2/schemas/image",
    }


def _index(call: Call) -> HttpResponse:
    given = call.query(
        "name", "id", "os_hidden", "tag", "owner", "sort_key", "sort_dir", *_FIXED, *paging.PARAMETERS, strict=True
    )
    rows = every = images.visible(call.actor)
    if "name" in given:
        rows = rows.filter(name=given["name"])
    if "id" in given:
        ids = given["id"].removeprefix("in:").split(",")[: paging.MAX_LIMIT]
        rows = rows.filter(id__in=list(filter(None, map(lookup.as_uuid, ids))))
    differs = any(given.get(name, value) not in (value, "all") for name, value in _FIXED.items())
    if differs or flag(given.get("os_hidden"), "os_hidden") or given.keys() & {"tag", "owner"}:
        rows = rows.none()
    order = paging.order_of(call, {name: name for name in ("name", "created_at", "id")}, "created_at", "desc", "id")
    found, next_url = paging.page(call, rows, order, lambda id: by_id(every, id, "image"), lambda row: row.id)
    more = {"next": f"/v2/images?{next_url.partition('?')[2]}"} if next_url else {}
    return reply(
        {"images": [_described(row) for row in found], "first": "/v2/images", "schema": "/v2/schemas/images"} | more
    )


def _read(call: Call, image: str) -> HttpResponse:
    return reply(_described(by_id(images.visible(call.actor), image, "image")))


def _versions(call: Call) -> HttpResponse:
    return reply(
        {"versions": [{"id": "v2.7", "status": "CURRENT", "links": [{"rel": "self", "href": call.url("/")}]}]}, 300
    )


SERVICE = Service(
    "image",
    "v2",
    open_routes={"": {"GET": _versions}, "versions": {"GET": _versions}},
    routes={"images": {"GET": _index}, "images/{image}": {"GET": _read}},
    not_served={"": "This Image API only lists images. Add and change them in the portal, or under /api/v1/images/."},
)
