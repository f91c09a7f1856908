"""The worst input that the limits allow a tenant, for each route that the table of access opens to one."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

import orjson

from scheduler.actions.imports.imports import MAX_TENANT_ROWS
from scheduler.actions.leases.lease_admission import MAX_COUNT
from scheduler.actions.workloads.requests import MAX_BULK
from scheduler.inputs import MAX_KEYS
from tests.access import table

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
PROJECT, USER = "zzshop", "zzshop-member"
_serial = itertools.count()


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: Callable[[], bytes] = bytes
    content_type: str = JSON
    as_page: bool = False
    note: str = ""

    def __str__(self) -> str:
        return f"{self.method} {self.path.partition('?')[0]} {self.note}".strip()


def in_days(days: int) -> str:
    return (datetime.now(UTC) + timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_keys(length: int = 250) -> dict[str, str]:
    """No cache has seen them."""
    serial = next(_serial)
    return {f"{serial}-{number}-".ljust(length, "k"): "v" * length for number in range(MAX_KEYS)}


def many_groups() -> dict[str, str]:
    """They fit every host, so each is laid out."""
    return {f"resources{number}:MEMORY_MB": "1" for number in range(MAX_KEYS - 1)} | {"x:serial": str(next(_serial))}


def hard_layout() -> dict[str, str]:
    """Sums allow it on a host's four devices of 100 units, and no arrangement does."""
    amounts = [*range(22, 40, 2), *range(6, 20, 2), 2, 44]
    groups = {f"resources{number}:VGPU": str(amount) for number, amount in enumerate(amounts)}
    return groups | {"x:serial": str(next(_serial))}


SPECS = {"new keys": new_keys, "255 groups": many_groups, "a hard layout": hard_layout}


def _size(specs: Callable[[], dict[str, str]]) -> dict[str, Any]:
    return {"resources": {"VCPU": 1}, "extra_specs": specs()}


def _lease(specs: Callable[[], dict[str, str]]) -> dict[str, Any]:
    return _size(specs) | {"count": MAX_COUNT, "start": in_days(1), "end": in_days(3000)}


def _bulk(specs: Callable[[], dict[str, str]]) -> dict[str, Any]:
    # Shorter keys, so that the body stays within its limit.
    each = (lambda: new_keys(28)) if specs is new_keys else specs
    return {"requests": [_size(each) for _ in range(MAX_BULK)], "atomic": specs is not new_keys}


def _file() -> bytes:
    text, serial = io.StringIO(), next(_serial)
    header = ["name", "vcpus", *(f"extra_specs:key{number}" for number in range(20))]
    rows = ([f"row-{serial}-{row}", 1, *[row] * 20] for row in range(MAX_TENANT_ROWS))
    csv.writer(text).writerows([header, *rows])
    return text.getvalue().encode()


def _upload() -> bytes:
    part = b'--edge\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
    return part % (b"kind", b"", b"requests") + part % (b"file", b'; filename="a.csv"', _file()) + b"--edge--\r\n"


def _form(specs: Callable[[], dict[str, str]]) -> bytes:
    pairs = specs()
    rows = {"extra_specs-0": list(pairs), "extra_specs-1": list(pairs.values())}
    fields = {"project": PROJECT, "kind": "vm", "flavor": "small", "count": MAX_BULK, "unit": "instances", "wait": "on"}
    return urlencode(fields | rows | {"start": in_days(1), "end": in_days(3000), "user_data": ""}, doseq=True).encode()


SIZED: dict[str, Callable[[Any], Any]] = {
    "POST requests/": lambda specs: _size(specs) | {"user_data": "u" * 65_536},
    "PATCH requests/{request}/": _size,
    "POST requests/bulk/": _bulk,
    "POST explain/": _size,
    "POST forecast/": lambda specs: {"request": _size(specs), "count": MAX_BULK, "atomic": True},
    "POST leases/": _lease,
    "PATCH leases/{lease}/": _lease,
    "POST leases/availability/": _lease,
}
"""The routes that take specs get each kind of them."""
FORMS = ("/requests/new/", "/leases/new/")


def _rest(line: str, sample: Any) -> Iterator[Call]:
    method, route = line.split()
    path = route if route.startswith("/") else f"/api/v1/{route}"
    if line in SIZED:
        path = path.replace("{request}", "{waiting}")
        for note, specs in SPECS.items():
            yield Call(method, path, lambda specs=specs: orjson.dumps(SIZED[line](specs)), note=f"with {note}")  # type: ignore[misc]
    elif line == "POST import/requests/":
        yield Call(method, path, _file, "text/csv")
    elif line == "GET export/requests/":
        yield from (Call(method, f"{path}?format={format}", note=f"as {format}") for format in ("csv", "xlsx"))
    elif method == "GET":
        is_list = "{" not in route and "?" not in route and route.count("/") == 1 and route.endswith("/")
        yield Call(method, f"{path}?limit=1000" if is_list else path)
    elif "?" not in route:
        # A dry run does all the work, and leaves the object for the next round.
        yield Call(method, f"{path}?dry_run=true", lambda: orjson.dumps(sample) if sample is not None else b"")


def _page(path: str) -> Iterator[Call]:
    yield Call("GET", path, as_page=True)
    if path in FORMS:
        for note, specs in SPECS.items():
            yield Call("POST", path, lambda specs=specs: _form(specs), FORM, True, f"with {note}")  # type: ignore[misc]
    elif path == "/import/":
        yield Call("POST", path, _upload, "multipart/form-data; boundary=edge", True)


def every_call() -> list[Call]:
    """A route that takes nothing large gets the table's own sample. Other forms do what their REST routes do."""
    calls: list[Call] = []
    for line, entry in table.REST.items():
        who, sample = entry if isinstance(entry, tuple) else (entry, None)
        calls += _rest(line, sample) if "member" in who else ()
    return calls + [call for path, who in table.PAGES.items() if "member" in who for call in _page(path)]
