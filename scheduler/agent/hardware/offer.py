"""The file given to `--hardware`: what the host's operator lets guests have."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

import os_resource_classes
import os_traits
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from scheduler.agent.hardware.messages import MAX_PARTS
from scheduler.engine.hardware import cpu_lists, parts

_CUSTOM = re.compile("CUSTOM_[A-Z0-9_]{1,248}")
_PCI = re.compile(r"[0-9a-f]{4}:[0-9a-f]{4}|([0-9a-f*]{1,8}:)?[0-9a-f*]{1,2}:[0-9a-f*]{1,2}\.[0-7*]")
_CDI = re.compile(r"[\w.-]+/[\w.-]+=[\w.:-]+", re.ASCII)


def _items(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _cpus(value: Any) -> set[int]:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if text.lstrip().startswith("^"):
        raise ValueError("Start with the CPUs to include, as in 2-15,^8")
    return cpu_lists.parse(text)


class OfferedDevices(BaseModel):
    """One entry, which may match several devices."""

    model_config = ConfigDict(extra="forbid")

    pci: str = ""
    """VENDOR:PRODUCT, or an address in which * stands for anything."""
    mdev: str = ""
    cdi: str = ""
    path: str = ""
    resource_class: str = Field("", alias="class")
    traits: Annotated[list[str], BeforeValidator(_items), Field(max_length=50)] = []

    @field_validator("pci")
    @classmethod
    def _pci_pattern(cls, text: str) -> str:
        if not _PCI.fullmatch(text := text.lower()):
            raise ValueError("Must be like 10de:20b5, or an address like 0000:3b:00.0")
        return f"0000:{text}" if "." in text and text.count(":") == 1 else text

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.pci, self.mdev, self.cdi, self.path))) != 1:
            raise ValueError("Give exactly one of pci, mdev, cdi and path")
        if self.cdi and not _CDI.fullmatch(self.cdi):
            raise ValueError("cdi must name one device, as nvidia.com/gpu=0 does")
        if self.path and not self.path.startswith("/"):
            raise ValueError("path must start with /")
        name = self.resource_class
        if not name and (self.cdi or self.path):
            raise ValueError("Give its class, such as PGPU")
        if name in parts.NOT_DEVICES or (
            name and not (name in os_resource_classes.STANDARDS or _CUSTOM.fullmatch(name))
        ):
            raise ValueError(f"{name} is no class of devices. Use one such as PGPU, or one that starts with CUSTOM_")
        for trait in self.traits:
            if not (_CUSTOM.fullmatch(trait) or trait in os_traits.get_traits("HW_")):
                raise ValueError(f"{trait} is no trait of hardware. One of your own starts with CUSTOM_")
        return self


class Offer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dedicated_cpus: Annotated[set[int], BeforeValidator(_cpus)] = set()
    huge_pages: bool = False
    devices: Annotated[list[OfferedDevices], BeforeValidator(lambda given: given or [])] = Field(
        [], max_length=MAX_PARTS
    )


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, since YAML would read the address 03:00.0 as a number in base 60."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in (key for key in keys if keys.count(key) > 1):
            raise ValueError(f"{key} is given twice.")
        return super().construct_mapping(node, deep)


def read(path: Path) -> Offer:
    """Raises a `ValueError` that names the file and the place."""
    try:
        return Offer.model_validate(yaml.load(path.read_bytes(), _Loader) or {})
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{f'entry {step + 1}' if isinstance(step, int) else step}: " for step in first["loc"])
        known = {"extra_forbidden": "There is no such key", "model_type": "Must be keys with values"}
        problem = known.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise ValueError(f"{path}: {place}{problem.rstrip('.')}.") from None
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
