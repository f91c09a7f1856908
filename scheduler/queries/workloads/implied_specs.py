"""The specs that an image's properties and a PCI alias stand for. A request keeps a copy, as it does of its flavor."""

import re
from collections.abc import Mapping
from functools import cached_property

from scheduler.engine.hardware import profiles
from scheduler.engine.hardware.parts import MAX_DEVICES
from scheduler.engine.nova_specs import ALIAS_SUFFIX, PCI_ALIAS
from scheduler.errors import Invalid
from scheduler.models import Image, PciAlias

IMAGE, ALIASES = "image", "aliases"
"""The keys of a request's `implied_specs`."""

_PROPERTY = re.compile(
    r"hw_(cpu_policy|cpu_thread_policy|cpu_(max_)?(sockets|cores|threads)|numa_nodes|numa_(cpus|mem)\.[0-9]+"
    r"|mem_page_size|pci_numa_affinity_policy)"
)
_ABOUT_SIZE = re.compile(
    rf"(resources[^:]*|trait[^:]+):.*|{PCI_ALIAS}|hw:(cpu_dedicated_mask|cpu_realtime(_mask)?|emulator_threads_policy)"
)
_CHOICES = {
    "hw:cpu_policy": ("shared", "dedicated", "mixed"),
    "hw:cpu_thread_policy": ("prefer", "require", "isolate"),
    profiles.AFFINITY: (*profiles.AFFINITIES, "socket"),
}
_ANY_CHOICE = {"hw:cpu_thread_policy": ("prefer",), profiles.PAGE_SIZE: ("any",)}


def is_about_size(key: str) -> bool:
    """Whether the spec sets an amount, describes a group of amounts, or arranges the guest's CPUs and memory."""
    return bool(_ABOUT_SIZE.fullmatch(key) or (key.startswith("hw:") and _PROPERTY.fullmatch(key.replace(":", "_"))))


def of_image(image: Image | None, extra_specs: Mapping[str, str]) -> dict[str, str]:
    """An image may fill in or narrow what the specs leave open. To contradict them is refused."""
    implied = {}
    for name, value in image.properties.items() if image else ():
        if not _PROPERTY.fullmatch(name) or (given := extra_specs.get(key := name.replace("_", ":", 1))) == value:
            continue
        if given is None or _narrows(key, given, value):
            implied[key] = value
        elif not (key in profiles.TOPOLOGY_KEYS or (key, given) == ("hw:cpu_policy", "dedicated")):
            raise Invalid(f"The image has {name}={value}, and the specs have {key}={given}.", field="image")
    return implied


def check_image(image: Image) -> None:
    """Each value by itself. Whether they suit a size shows when a request gives one."""
    for key, value in of_image(image, {}).items():
        if key in _CHOICES and value not in _CHOICES[key]:
            problem = f"Must be one of {', '.join(_CHOICES[key])}, not '{value}'."
            raise Invalid(f"{key.replace(':', '_')}: {problem}")
        try:
            profiles.check_value(key, value)
        except Invalid as refusal:
            raise Invalid(refusal.message.replace(":", "_", 1)) from None


def _narrows(key: str, given: str, value: str) -> bool:
    if key.startswith("hw:cpu_max_"):
        return given.isdecimal() and value.isdecimal() and int(value) < int(given)
    if (key, given) == (profiles.PAGE_SIZE, "large"):
        return value not in ("small", "any")
    return given in _ANY_CHOICE.get(key, ())


def named_aliases(extra_specs: Mapping[str, str]) -> list[tuple[str, str]]:
    """The name and the count, as written, of each item of a100:2,nic:1."""
    items = (item.partition(":") for item in extra_specs.get(PCI_ALIAS, "").split(",") if item.strip())
    return [(name.strip(), count.strip() if colon else "1") for name, colon, count in items]


class Aliases:
    """Reads them once, and only if a spec names one."""

    @cached_property
    def _by_name(self) -> dict[str, PciAlias]:
        return {alias.name: alias for alias in PciAlias.objects.all()}

    def specs(self, extra_specs: Mapping[str, str]) -> dict[str, str]:
        """A group for each device."""
        devices: list[PciAlias] = []
        for name, count in named_aliases(extra_specs):
            if name not in self._by_name:
                raise _refusal(f"There is no PCI alias '{name}'. An admin can define it.", "unknown_reference")
            if not (count.isascii() and count.isdigit() and 0 < int(count) <= MAX_DEVICES - len(devices)):
                raise _refusal(f"Write NAME:COUNT, as in a100:2,nic:1, for 1 to {MAX_DEVICES} devices in all.")
            devices += [self._by_name[name]] * int(count)
        implied = {}
        for number, alias in enumerate(devices):
            suffix = f"{ALIAS_SUFFIX}{number}"
            implied[f"resources{suffix}:{alias.claimed_class}"] = "1"
            implied[f"{profiles.AFFINITY}.{suffix}"] = alias.numa_policy
            implied |= {f"trait{suffix}:{trait}": "required" for trait in alias.required_traits}
        return implied

    def specs_if_known(self, extra_specs: Mapping[str, str]) -> dict[str, str]:
        """For a flavor that was stored before aliases existed."""
        try:
            return self.specs(extra_specs)
        except Invalid:
            return {}


def _refusal(message: str, code: str = "invalid") -> Invalid:
    return Invalid(f"{PCI_ALIAS}: {message}", code=code, field=f"extra_specs.{PCI_ALIAS}")
