from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from typing_extensions import TypedDict

from scheduler.actors import Actor
from scheduler.models import Image
from scheduler.queries import lookup
from scheduler.queries.filters import NamedFilters
from scheduler.redaction import Private, redacted


class ImageView(TypedDict):
    id: UUID
    name: str
    url: Private[str]
    """Null for tenants, since it may name a host or hold a credential."""
    sha256: str
    properties: dict[str, str]
    created_at: datetime


Filters = NamedFilters


def visible(actor: Actor) -> QuerySet[Image]:
    return Image.objects.all()


def find(actor: Actor, reference: str) -> Image:
    return lookup.find(visible(actor), reference, "image")


@redacted
def describe(actor: Actor, images: Sequence[Image]) -> list[ImageView]:
    return [
        ImageView(
            id=image.id,
            name=image.name,
            url=image.url,
            sha256=image.sha256,
            properties=image.properties,
            created_at=image.created_at,
        )
        for image in images
    ]
