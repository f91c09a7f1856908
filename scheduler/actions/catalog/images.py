from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, StringConstraints

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.actions.fleet import aggregates
from scheduler.actions.leases import lease_guard
from scheduler.engine.metadata import IMAGES
from scheduler.errors import Conflict, Invalid
from scheduler.inputs import Input, Name, Pairs
from scheduler.models import Image, Request, Status
from scheduler.models.leases import NOT_OVER
from scheduler.queries import lookup
from scheduler.queries.accounting.events import EVERYONE
from scheduler.queries.workloads import demands, firmware, implied_specs

SCHEMES = ("https", "http", "file")


def _url(text: str) -> str:
    parts = urlsplit(text)
    if text and (parts.scheme not in SCHEMES or not text.isprintable() or " " in text):
        raise ValueError(f"Must be a URL that starts with one of {', '.join(SCHEMES)}")
    if parts.scheme == "file" and (not parts.path.startswith("/") or parts.path.endswith("/")):
        raise ValueError("Must name a file by its whole path, such as file:///srv/images/debian.qcow2")
    if parts.scheme in ("http", "https") and (not parts.hostname or parts.port == 0):
        raise ValueError("Must name a server, such as https://example.org/debian.qcow2")
    return text


def _checksum(text: str) -> str:
    if text and (len(text) != 64 or text.lower().strip("0123456789abcdef")):
        raise ValueError("Must be 64 hexadecimal digits")
    return text.lower()


class ImageChange(Input):
    name: Name = ""
    url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048), AfterValidator(_url)] = ""
    sha256: Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_checksum)] = ""
    properties: Pairs = {}


class NewImage(ImageChange):
    name: Name


def create(tx: Write, data: NewImage) -> Image:
    return update(tx, Image(), data)


def update(tx: Write, image: Image, data: ImageChange) -> Image:
    tx.actor.require_admin("change images")
    before = None if image._state.adding else _audited(image)
    firmware_before = firmware.named_by(image)
    data.copy_to(image, "name", "url", "sha256", "properties")
    if firmware.named_by(image) not in (*firmware.TYPES, firmware_before):
        raise Invalid(f"{firmware.PROPERTY} must be bios or uefi.", field="properties")
    try:
        resource_names.check_specs((), demands.parse({}, demands.image_traits(image)))
        implied_specs.check_image(image)
    except Invalid as refusal:
        raise Invalid(refusal.message, field="properties") from None
    lookup.require_free_name(Image.objects.all(), image, "image")
    image.save()
    tx.announce("image", image, before, _audited(image), project_id=EVERYONE)
    if before and before != _audited(image):
        aggregates.follow_rename(tx, IMAGES, before["name"], image.name)
        tx.retry_waiting()
        lease_guard.recheck(tx, image.leases.all())
    return image


def delete(tx: Write, image: Image) -> None:
    tx.actor.require_admin("delete images")
    replacing = Request.objects.filter(status=Status.DEPLOYING, rebuild__image_id=str(image.id))
    if users := image.requests.exclude(status=Status.DELETED).count() or replacing.count():
        raise Conflict(f"Image {image.name} is used by {users:,} request{'s' * (users > 1)}.", code="image_in_use")
    if users := image.leases.filter(status__in=NOT_OVER).count():
        raise Conflict(f"Image {image.name} is named by {users:,} lease{'s' * (users > 1)}.", code="image_in_use")
    tx.announce("image", image, _audited(image), None, project_id=EVERYONE)
    Image.objects.filter(id=image.id).delete()


def _audited(image: Image) -> dict[str, Any]:
    return {"name": image.name, "url": image.url, "sha256": image.sha256, "properties": image.properties}
