"""Generated calls to every route, and generated tables for the importers. Each call is undone.

Schemathesis makes whole calls from the schema, few of which get past validation. `variations.py` changes a field or two
of a call that works, and so reaches the actions. MOORAGE_TEST_DATABASE=postgresql is stricter.
"""

import json
import random
import re
from collections import Counter
from contextlib import contextmanager
from functools import cache
from urllib.parse import urlencode, urlsplit

import pytest
import requests
import schemathesis
from django.db import connection, transaction
from django.test import Client
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode

from scheduler.files import FORMATS, KINDS, write_table
from scheduler.files.columns import FIELDS
from scheduler.queries.accounting import invariants, snapshots
from tests.access import table
from tests.access.world import PASSWORD, build
from tests.api.variations import Variations
from tests.seeds import SCALE, SEED

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900 * SCALE)]
WHOLE_CALLS_PER_ROUTE, CALLS_PER_FIELD, TABLES_PER_KIND = 3 * SCALE, 6 * SCALE, 40 * SCALE


@pytest.fixture
def world(admin, schedule):
    if connection.vendor == "postgresql":
        # The test is one long transaction, which idles while input is generated.
        connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    admin.patch("users/admin/", {"password": PASSWORD})
    return build(admin, schedule)


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def _send(case, token):
    options = case.as_transport_kwargs(base_url="http://localhost", headers={"Authorization": f"Bearer {token}"})
    call = requests.Request(**{name: value for name, value in options.items() if name not in ("timeout", "verify")})
    call = call.prepare()
    url, kind = urlsplit(call.url), call.headers.pop("Content-Type", "")
    call.headers.pop("Content-Length", None)
    client = Client(raise_request_exception=False)
    return client.generic(call.method, f"{url.path}?{url.query}", call.body or b"", kind, headers=dict(call.headers))


@cache
def _document():
    return Client().get("/api/v1/schema/").json()


def _fault(method, route, response):
    if response.status_code >= 500:
        return repr(response.exc_info[1] if response.exc_info else response.content)
    documented = _document()["paths"][route][method.lower()]["responses"]
    described = documented.get(str(response.status_code)) or documented.get(f"{response.status_code // 100}XX")
    if described is None:
        return f"the status {response.status_code} is not in the schema"
    if response.content and "export" not in route:
        schema = described["content"][response["Content-Type"]]["schema"] | {"components": _document()["components"]}
        return next((error.message[:200] for error in Draft202012Validator(schema).iter_errors(response.json())), None)
    return None


def _working_calls(world):
    """The access table has one for each route: its method, its route in the schema, path, body and callers."""
    routes = sorted(_document()["paths"], key=lambda route: route.count("{"))
    seen = set()
    for line, entry in table.REST.items():
        (method, path), (callers, body) = line.split(), entry if isinstance(entry, tuple) else (entry, None)
        path = "/api/v1/" + path.format(**world.ids)
        route = next(
            (each for each in routes if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), urlsplit(path).path)), None
        )
        if route and (method, urlsplit(path).path) not in seen:
            seen.add((method, urlsplit(path).path))
            yield method, route, path, body, [role for role in ("admin", "member", "agent") if role in callers]


@pytest.mark.slow
def test_a_working_call_with_a_field_changed_is_carried_out_or_refused_whole(world, schedule, caplog):
    faults, statuses, revision = {}, Counter(), snapshots.head().revision

    def try_call(method, route, url, body, role, thoroughly):
        client = Client(raise_request_exception=False, headers={"Authorization": f"Bearer {world.tokens[role]}"})
        content = "" if body is None else json.dumps(body)
        response = client.generic(method, url, content, "application/json")
        changed = snapshots.head().revision != revision
        statuses["written" if changed else response.status_code] += 1
        if fault := _fault(method, route, response):
            return fault
        if changed and (response.status_code >= 400 or method == "GET" or "dry_run=true" in url):
            return "it changed something"
        if leaked := role == "member" and world.leaks(role, response.content.decode(errors="replace"), url + content):
            return f"it shows a tenant {leaked}"
        if changed and thoroughly:
            # What was accepted must not break the scheduler, the audit or a list.
            caplog.clear()
            schedule()
            client.get("/".join(url.split("/")[:4]) + "/")
            return next((record.message for record in caplog.records if record.levelname == "ERROR"), None)
        return None

    for method, route, path, working, callers in _working_calls(world):
        # A route has its own sequence, so that a new route changes no other's calls.
        chance = random.Random(f"{SEED} {method} {route}")
        variations = Variations(_document(), _document()["paths"][route][method.lower()], world, chance)
        for query, body in variations.of(working, CALLS_PER_FIELD):
            url = f"{path}{'&' if '?' in path else '?'}{urlencode(query, doseq=True, errors='surrogatepass')}"
            role = chance.choice([*callers[:1] * 2, *callers] or ["agent"])
            with undone():
                if fault := try_call(method, route, url, body, role, thoroughly=chance.random() < 0.15):
                    faults.setdefault((method, route, fault), (role, query, body))
    assert faults == {}, "\n".join(f"{key}: {sent!r:.500}" for key, sent in faults.items())
    # Calls that all stopped at validation would show nothing about the actions.
    assert min(statuses[outcome] for outcome in ("written", 200, 400)) > statuses.total() / 10 and statuses[409]


@pytest.mark.slow
def test_no_generated_call_fails_and_every_reply_matches_the_schema(world):
    faults, statuses = {}, set()

    def try_route(operation, mode):
        noun = operation.path.split("/")[3].removesuffix("s").replace("-", "_")

        @settings(max_examples=WHOLE_CALLS_PER_ROUTE, phases=[Phase.generate])
        @given(case=operation.as_strategy(generation_mode=mode), stray=st.integers(0, 9))
        def call(case, stray):
            # Most calls get a real object, or they would end at 404.
            if "reference" in (case.path_parameters or ()) and noun in world.ids and stray != 9:
                case.path_parameters["reference"] = world.ids[noun]
                for place, name in ((case.query, "project"), (case.headers, "If-Match")):
                    (place or {}).pop(name, None)
            with undone():
                response = _send(case, world.tokens["admin"])
            statuses.add(response.status_code)
            if fault := _fault(case.method, case.path, response):
                faults.setdefault((operation.label, fault), (case.path_parameters, case.query, case.body))

        call()

    for result in schemathesis.openapi.from_dict(_document()).get_all_operations():
        for mode in GenerationMode:
            try:
                try_route(result.ok(), mode)
            except (Unsatisfiable, schemathesis.core.control.SkipTest):
                # A route that takes nothing cannot be called wrongly.
                assert mode == GenerationMode.NEGATIVE
    assert faults == {}, "\n".join(f"{key}: {sent!r:.500}" for key, sent in faults.items())
    assert {200, 201, 204, 400} <= statuses


KEYED = [
    *("vcpus", "memory_mb", "disk_gb", "ram", "swap", "uuid", "inventory", "properties", "resources:CUSTOM_X"),
    *("resources:bad name", "reserved:VCPU", "allocation_ratio:VCPU", "min_unit:VCPU", "max_unit:VCPU", "facts:x"),
    *("metadata:availability_zone", "metadata:cpu_allocation_ratio", "metadata:Rack", "metadata:trait:CUSTOM_X"),
    *("extra_specs:rack", "extra_specs:resources:VCPU", "extra_specs:trait:CUSTOM_X"),
]
LIKELY = [
    *("", "0", "1", "4", "1,5", "64 GB", "1e99", "9" * 30, "true", "east", "west", "small", "debian", "baremetal"),
    *("zzfleet-1", "zzfleet-aggregate", "zzshop", "zzshop-group", "required", ">= 2", "2099-01-01T00:00:00Z"),
    *("0001-01-01T00:00:00+14:00", "COMPUTE_STATUS_DISABLED", "MISC_SHARES_VIA_AGGREGATE", "a='b'", "x" * 300),
]
NEEDED = {"networks": {"kind": "overlay", "cidr": "10.7.0.0/24"}, "pci-aliases": {"resource_class": "PGPU"}}
NEEDED |= {"pools": {"capacity_gb": 10, "aggregate": "zzfleet-aggregate"}, "volumes": {"size_gb": 1}}
NEEDED |= {"groups": {"project": "zzshop", "policy": "affinity"}}
plain = st.sampled_from(LIKELY) | st.text(max_size=6) | st.integers(-1, 2**40) | st.none() | st.booleans()
keys = st.sampled_from(["VCPU", "total", "reserved", "rack", ""])
cells = st.sampled_from(LIKELY) | st.recursive(
    plain, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=3
)
names = st.sampled_from(["new", "other", "zzfleet-1", "zzfleet-aggregate", "small", "zzshop-request", "zzshop-waiting"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_generated_table_is_imported_whole_or_refused_whole(admin, world, kind):
    before, statuses = snapshots.head().revision, set()

    @settings(max_examples=TABLES_PER_KIND)
    @given(data=st.data(), format=st.sampled_from([each for each in FORMATS if each != "xlsx"]))
    def call(data, format):
        columns = data.draw(st.lists(st.sampled_from([*FIELDS[kind][1:], *KEYED]), max_size=3, unique=True))
        rows = data.draw(st.lists(st.tuples(names, *[cells] * len(columns)), min_size=1, max_size=2))
        if kind == "requests" and "project" not in columns:
            columns, rows = [*columns, "project"], [(*row, "zzshop") for row in rows]
        if kind in ("requests", "flavors") and "vcpus" not in columns:
            columns, rows = [*columns, "vcpus"], [(*row, 1) for row in rows]
        for column, cell in NEEDED.get(kind, {}).items():
            if column not in columns:
                columns, rows = [*columns, column], [(*row, cell) for row in rows]
        with undone():
            response = admin.call("POST", f"import/{kind}/", write_table(["name", *columns], rows, format))
            statuses.add(response.status_code)
            if response.status_code == 200:
                assert invariants.breaches() == []
            else:
                assert (response.status_code in (400, 409), snapshots.head().revision) == (True, before)

    call()
    assert {200, 400} <= statuses
