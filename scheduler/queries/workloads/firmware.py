"""The firmware that an image asks for, by Nova's properties."""

from scheduler.engine.demand import Need
from scheduler.models import Image, Request

PROPERTY = "hw_firmware_type"
TYPES = ("bios", "uefi")


def named_by(image: Image | None) -> str:
    return str(image.properties.get(PROPERTY, "bios")).strip().lower() if image else "bios"


def boots_by_uefi(request: Request) -> bool:
    return request.kind == Request.Kind.VM and named_by(request.image) == "uefi"


def needs(request: Request) -> frozenset[Need]:
    if not (request.image and boots_by_uefi(request)):
        return frozenset()
    found = [Need("uefi", "boot it by UEFI")]
    if request.image.properties.get("os_secure_boot") == "required":
        found.append(Need("secure_boot", "boot it with Secure Boot"))
    return frozenset(found)
