"""UEFI guests. libvirt chooses the build of OVMF, and the guest's variables are a file beside its disk."""

import base64
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, register_namespace, tostring

from defusedxml.ElementTree import fromstring

from scheduler.agent.drivers import pool_files
from scheduler.agent.drivers.base import DriverError

VARIABLES = "nvram.fd"
NAMESPACE = "urn:moorage:uefi:1"
_LARGEST_VARIABLES = 2 * 2**20

register_namespace("uefi", NAMESPACE)


def is_offered(domain_capabilities: str) -> bool:
    found = fromstring(domain_capabilities)
    return any(value.text == "efi" for value in found.findall("os/enum[@name='firmware']/value"))


def use(domain: Element, variables: Path) -> None:
    [system] = domain.findall("os")
    system.set("firmware", "efi")
    SubElement(SubElement(system, "firmware"), "feature", name="secure-boot", enabled="no")
    SubElement(system, "nvram").text = str(variables)


def relocated(xml: str, handover: Mapping[str, str], carried_from: Path | None = None) -> str:
    """The domain for the host that gave the handover.

    QEMU sends the variables with the guest's memory, but writes them to their file only when the guest next runs. One
    that travels paused never does, so the file `carried_from` goes along in its definition, for `unpack`.
    """
    domain = fromstring(xml)
    nvram = domain.find("os/nvram")
    if nvram is None:
        return xml
    if not handover.get("uefi"):
        raise DriverError("The guest boots by UEFI, and the other host cannot.")
    if nvram.text and pool_files.is_pooled(nvram.text):
        return xml
    if carried_from:
        packed = base64.b64encode(zlib.compress(carried_from.read_bytes())).decode()
        [metadata] = domain.findall("metadata")
        SubElement(metadata, f"{{{NAMESPACE}}}variables").text = packed
    nvram.text = str(Path(handover["folder"], VARIABLES))
    return tostring(domain, encoding="unicode")


def variables_file(xml: str) -> Path | None:
    path = fromstring(xml).findtext("os/nvram")
    return Path(path) if path else None


def unpack(metadata: str, folder: Path) -> None:
    """While the guest is off. It can be repeated."""
    packed = base64.b64decode(fromstring(metadata).text or "")
    content = zlib.decompressobj().decompress(packed, _LARGEST_VARIABLES)
    with (folder / VARIABLES).open("r+b") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
