"""A request's networks in one cell: `lan, back address=10.0.0.5 min_kbps=1000`. Their order and their repeats count."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.files import values
from scheduler.files.values import BadValue

_OPTIONS = ("address", "min_kbps")
_ITEM = re.compile(r"(.+?)(?: address=(\S+))?(?: min_kbps=(\S+))?")
_OPENSTACKS = re.compile(r"\{.*|[^ ]*=[0-9a-fA-F]*[.:].*", re.DOTALL)


def is_openstacks(cell: object) -> bool:
    """`openstack server list` prints the addresses that each server has on the networks of its own cloud."""
    return isinstance(cell, dict) or (isinstance(cell, str) and bool(_OPENSTACKS.fullmatch(cell[:2000])))


def as_text(networks: Iterable[str | Mapping[str, Any]]) -> str | None:
    items = [{"network": each} if isinstance(each, str) else each for each in networks]
    words = ([str(each["network"]), *(f"{key}={each[key]}" for key in _OPTIONS if each.get(key))] for each in items)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(" ".join, words))
    return line.getvalue() or None


def as_input(text: str | None) -> list[dict[str, str]]:
    items = (item.strip() for row in csv.reader((text or "").splitlines(), skipinitialspace=True) for item in row)
    found = (match.groups() for item in items if (match := _ITEM.fullmatch(item)))
    return [{key: part for key, part in zip(("network", *_OPTIONS), parts, strict=True) if part} for parts in found]


def read(cell: object) -> str | None:
    """In the spelling of an export. JSON and YAML may also give the list that REST takes."""
    if not isinstance(cell, list):
        if len(text := values.text(cell)) > 4000:
            raise BadValue("This is too long for a list of networks.")
        return as_text(as_input(text))
    items = [each if isinstance(each, dict) else {"network": each} for each in cell]
    if any("network" not in each or each.keys() - {"network", *_OPTIONS} for each in items):
        raise BadValue("Give each network as a name, or with the keys network, address and min_kbps.")
    return read(as_text({key: values.text(part) for key, part in each.items()} for each in items))
