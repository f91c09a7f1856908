"""Reads and patches the JSON that other tools keep in etcd. Whatever is wrong with a value raises `Invalid`."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import orjson

from scheduler.actions.workloads.admission import NewRequest
from scheduler.errors import Invalid
from scheduler.files import values
from scheduler.inputs import Amounts, Input, Name, parse

MAX_VALUE_BYTES = 256 * 1024
_SPELLINGS = {"REQUEST_NEW": "REQUESTED_NEW", "REQUEST_DELETE": "REQUESTED_DELETE"}
_SPECS = {"cpu": "VCPU", "ram": "MEMORY_MB", "os-ssd": "DISK_GB", "ssd": "DISK_GB", "hdd": "DISK_GB"}
WISHES = ("flavor", "zone", "group", "extra_specs")


class _Key(Input):
    key: Name


class _Size(Input):
    resources: Amounts


def name_of(key: bytes, prefix: bytes) -> str:
    """The rest of the key, which names its host or request."""
    name = key.removeprefix(prefix).decode(errors="replace")
    if parse(_Key, {"key": name}).key != name or prefix + name.encode() != key:
        raise Invalid("The key must be UTF-8, with no space at either end of its name.")
    return name


def load(raw: bytes) -> dict[str, Any]:
    if len(raw) > MAX_VALUE_BYTES:
        raise Invalid(f"The value is larger than {MAX_VALUE_BYTES // 1024} KB.")
    try:
        value = orjson.loads(raw)
        # What could not be written back must not get a claim.
        orjson.dumps(value)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise Invalid(f"The value is not usable JSON: {error}.") from None
    if not isinstance(value, dict):
        raise Invalid("The value must be a JSON object.")
    return value


def patched(raw: bytes, changes: Mapping[str, str]) -> bytes:
    """Other fields keep their order, and numbers their very digits."""
    return orjson.dumps(json.loads(raw, parse_float=orjson.Fragment, parse_int=orjson.Fragment) | changes)


def status_of(vm: Mapping[str, Any]) -> str:
    if not isinstance(status := vm.get("status"), str):
        raise Invalid("The value has no status.")
    return _SPELLINGS.get(status, status)


def host_of(vm: Mapping[str, Any], prefix: bytes) -> str | None:
    """Tools give a host by its name or by its whole key."""
    host = vm.get("host")
    return host.removeprefix(prefix.decode()) if isinstance(host, str) else None


def amounts(value: Mapping[str, Any], *, round_up: bool) -> dict[str, int]:
    specs, found = value.get("specs") or {}, Counter[str]()
    if not isinstance(specs, dict):
        raise Invalid("specs must be an object.")
    for field, name in _SPECS.items():
        unit, given = values.CLASS_UNITS.get(name, ""), specs.get(field, [])
        for each in given if isinstance(given, list) else [given]:
            try:
                found[name] += values.amount(
                    each, unit=unit, bare_unit=unit and "gb", decimal_mark=".", round_up=round_up
                )
            except values.BadValue as problem:
                raise Invalid(f"specs.{field}: {problem}") from None
    return dict(+found) | parse(_Size, {"resources": value.get("resources") or {}}).resources


def request_for(vm: Mapping[str, Any], **fields: Any) -> NewRequest:
    wishes = {field: vm[field] for field in WISHES if vm.get(field)}
    return parse(NewRequest, {**wishes, "resources": amounts(vm, round_up=True), **fields})
