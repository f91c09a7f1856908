"""Schemathesis against the schema, and generated tables against the importers. Each call is undone.

MOORAGE_TEST_EXAMPLES sets how many calls of each kind a route gets. MOORAGE_TEST_DATABASE=postgresql is stricter.
"""

import os
from contextlib import contextmanager
from urllib.parse import urlsplit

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
from tests.access.world import build

EXAMPLES = int(os.environ.get("MOORAGE_TEST_EXAMPLES", "2"))


@pytest.fixture
def world(admin, schedule):
    if connection.vendor == "postgresql":
        # The test is one long transaction, which idles while input is generated.
        connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 0")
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


def _fault(document, case, response):
    if response.status_code >= 500:
        return repr(response.exc_info and response.exc_info[1])
    documented = document["paths"][case.path][case.method.lower()]["responses"]
    described = documented.get(str(response.status_code)) or documented.get(f"{response.status_code // 100}XX")
    if described is None:
        return f"the status {response.status_code} is not in the schema"
    if response.content and "export" not in case.path:
        schema = described["content"][response["Content-Type"]]["schema"] | {"components": document["components"]}
        return next((error.message[:200] for error in Draft202012Validator(schema).iter_errors(response.json())), None)
    return None


def test_no_generated_call_fails_and_every_reply_matches_the_schema(world):
    document = Client().get("/api/v1/schema/").json()
    faults, statuses = {}, set()

    def try_route(operation, mode):
        noun = operation.path.split("/")[3].removesuffix("s").replace("-", "_")

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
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
            if fault := _fault(document, case, response):
                faults.setdefault((operation.label, fault), (case.path_parameters, case.query, case.body))

        call()

    for result in schemathesis.openapi.from_dict(document).get_all_operations():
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
plain = st.sampled_from(LIKELY) | st.text(max_size=6) | st.integers(-1, 2**40) | st.none() | st.booleans()
keys = st.sampled_from(["VCPU", "total", "reserved", "rack", ""])
cells = st.sampled_from(LIKELY) | st.recursive(
    plain, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=3
)
names = st.sampled_from(["new", "other", "zzfleet-1", "zzfleet-aggregate", "small", "zzshop-request", "zzshop-waiting"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_generated_table_is_imported_whole_or_refused_whole(admin, world, kind):
    before, statuses = snapshots.head().revision, set()

    @settings(max_examples=EXAMPLES * 15)
    @given(data=st.data(), format=st.sampled_from([each for each in FORMATS if each != "xlsx"]))
    def call(data, format):
        columns = data.draw(st.lists(st.sampled_from([*FIELDS[kind][1:], *KEYED]), max_size=3, unique=True))
        rows = data.draw(st.lists(st.tuples(names, *[cells] * len(columns)), min_size=1, max_size=2))
        if kind == "requests" and "project" not in columns:
            columns, rows = [*columns, "project"], [(*row, "zzshop") for row in rows]
        if kind in ("requests", "flavors") and "vcpus" not in columns:
            columns, rows = [*columns, "vcpus"], [(*row, 1) for row in rows]
        with undone():
            response = admin.call("POST", f"import/{kind}/", write_table(["name", *columns], rows, format))
            statuses.add(response.status_code)
            if response.status_code == 200:
                assert invariants.breaches() == []
            else:
                assert (response.status_code in (400, 409), snapshots.head().revision) == (True, before)

    call()
    assert {200, 400} <= statuses
