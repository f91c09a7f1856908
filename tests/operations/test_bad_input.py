"""Generated bad input for the Placement API and for specs: sound calls with parts swapped for odd ones."""

import copy
import json
import os
from urllib.parse import quote, urlencode

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.placement.routes import ROUTES
from scheduler.queries.accounting import invariants
from tests.placement.clients import holding

pytestmark = pytest.mark.both_databases

EXAMPLES = int(os.environ.get("MOORAGE_TEST_EXAMPLES", 150))
HOST, CHILD, CONSUMER, AGGREGATE = (f"00000000-0000-4000-8000-00000000000{n}" for n in range(1, 5))
WORDS = [
    *("", " ", "\0", "a\0", "\n", "\ud800", "é", "٣", "²", "x" * 300, "X" * 256, "CUSTOM_" + "X" * 300, "%", "!", "*"),
    *("0", "-1", "1.5", "1e400", "nan", "inf", "2147483648", "9" * 30, "9" * 5000, "true", "none", "isolate"),
    *("VCPU", "CUSTOM_A", "HW_CPU_X86_AVX", "in:", "!in:", "startswith:", ":", ",", "_A", HOST, CHILD, CONSUMER),
]
NUMBERS = [0, -1, 1, 2**31 - 1, 2**31, 2**63, 10**30, 0.5, -0.0, 1e-320, 3e38, 1e308, float("inf"), float("nan")]
words = st.sampled_from(WORDS)
phrases = st.lists(words, min_size=1, max_size=3).map("".join)
values = st.recursive(
    st.sampled_from([None, True, *NUMBERS]) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)

INVENTORY = {"total": 8, "reserved": 0, "min_unit": 1, "max_unit": 8, "step_size": 1, "allocation_ratio": 1.0}
GENERATION = {"resource_provider_generation": "current"}
CLAIM = holding({HOST: {"VCPU": 2}}, 1, mappings={"_A": [HOST]})
BODIES = {
    "resource_providers": {"name": "new", "uuid": AGGREGATE, "parent_provider_uuid": HOST},
    "resource_providers/{provider}": {"name": "renamed", "parent_provider_uuid": None},
    "resource_providers/{provider}/inventories": {"inventories": {"VCPU": INVENTORY}, **GENERATION},
    "POST resource_providers/{provider}/inventories": {"resource_class": "DISK_GB", **INVENTORY, **GENERATION},
    "resource_providers/{provider}/inventories/{name}": INVENTORY | GENERATION,
    "resource_providers/{provider}/traits": {"traits": ["HW_CPU_X86_AVX"], **GENERATION},
    "resource_providers/{provider}/aggregates": {"aggregates": [AGGREGATE], **GENERATION},
    "resource_classes": {"name": "CUSTOM_B"},
    "resource_classes/{name}": {"name": "CUSTOM_B"},
    "allocations": {CONSUMER: CLAIM},
    "allocations/{consumer}": CLAIM,
    "reshaper": {
        "inventories": {HOST: {"inventories": {"VCPU": INVENTORY}, **GENERATION}},
        "allocations": {CONSUMER: CLAIM},
    },
}
SEARCH = {"resources": "VCPU:1", "required": "!HW_CPU_X86_AVX", "member_of": f"!in:{AGGREGATE}", "in_tree": HOST}
QUERIES = {
    "resource_providers": SEARCH | {"name": "host", "uuid": HOST},
    "traits": {"name": "in:CUSTOM_A", "associated": "true"},
    "usages": {"project_id": "their-project", "user_id": "their-user", "consumer_type": "all"},
    "allocation_candidates": SEARCH
    | {"resources_A": "VCPU:1", "required_B": "in:HW_CPU_X86_AVX,CUSTOM_A", "same_subtree": "_A,_B"}
    | {"limit": "5", "group_policy": "none", "root_required": "!CUSTOM_A"},
}
CALLS = [(method, route) for route, methods in ROUTES.items() for method in methods]
CALLS += [("GET", route) for route in QUERIES] * 5


def damaged(draw, value):
    """With one part, at any depth, replaced, renamed or left out."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 9)) == 9:
        return draw(values)
    value = copy.copy(value)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    how = draw(st.sampled_from(["inside"] * 4 + ["drop", "rename"]))
    if how == "inside":
        value[key] = damaged(draw, value[key])
    elif (removed := value.pop(key)) and how == "rename" and isinstance(value, dict):
        value[draw(words)] = removed
    return value


def escaped(text):
    return text.encode(errors="surrogatepass")


def test_placement_never_answers_500(placement):
    placement.call("PUT", "traits/CUSTOM_A", expect=201)
    placement.call("PUT", "resource_classes/CUSTOM_A", expect=201)
    for name, uuid, parent in (("host", HOST, None), ("child", CHILD, HOST)):
        placement.call("POST", "resource_providers", {"name": name, "uuid": uuid, "parent_provider_uuid": parent})
        placement.set(uuid, "inventories", {"VCPU": INVENTORY})
    placement.claim(CONSUMER, {HOST: {"VCPU": 1}})
    generation, statuses = str(placement.generation(HOST)), set()

    @settings(max_examples=4 * EXAMPLES)
    @given(st.data())
    def call(data):
        draw = data.draw
        method, route = draw(st.sampled_from(CALLS))
        names = {"provider": HOST, "consumer": CONSUMER, "name": "VCPU" if "inventories" in route else "CUSTOM_A"}
        query, body = dict(QUERIES.get(route, {}) if method == "GET" else {}), None
        if method in ("POST", "PUT") and (sound := BODIES.get(f"{method} {route}") or BODIES.get(route)):
            body = json.dumps(damaged(draw, sound)).replace('"current"', generation).encode()
        elif query:
            key = draw(st.sampled_from(list(query)))
            cut = draw(st.integers(0, len(query[key])))
            query[key + draw(st.just("") | words)] = query[key][:cut] + draw(phrases)
        if not (body or query) or draw(st.integers(0, 9)) == 9:
            names = {key: quote(escaped(draw(st.just(name) | words)), safe="") for key, name in names.items()}
        version = draw(
            st.sampled_from(["1.39"] * 12 + ["1.0", "1.2", "1.8", "1.12", "1.19", "1.28", "9" * 5000, "1.x"])
        )
        path = f"{route.format(**names)}?{urlencode({escaped(key): escaped(text) for key, text in query.items()})}"
        with transaction.atomic():
            reply = placement.send(method, path, body, version)
            assert reply.status_code < 500
            assert reply.status_code < 400 or reply.json()["errors"][0]["detail"]
            if method != "GET" and reply.status_code < 300:
                assert invariants.breaches() == []
                placement.get("allocation_candidates?resources=VCPU:1")
            transaction.set_rollback(True)
        statuses.add(reply.status_code)

    call()
    assert statuses >= {200, 204, 400, 404, 409}


KEYS = [
    *("resources:", "resources1:", "resources_A:", "trait:", "trait1:", "group_policy", "hw:", "capabilities:"),
    *("aggregate_instance_extra_specs:", "aggregate_instance_extra_specs:disk", "capabilities:rack", "disk"),
    *("resources:VCPU", "trait:CUSTOM_A", "cpu_allocation_ratio", "cpu_weight_multiplier", "max_instances_per_host"),
    *("availability_zone", "filter_tenant_id", "same_subtree"),
]
OPERATORS = ["=", "==", "!=", ">=", "<=", "s==", "s<", "<in>", "<all-in>", "<or>", "<range-in>", "[", ")", "required"]
spec_keys = st.tuples(st.sampled_from(KEYS), st.just("") | words).map("".join)
spec_values = st.lists(st.sampled_from(OPERATORS) | words, min_size=1, max_size=5).map(" ".join) | values
specs = st.dictionaries(spec_keys, spec_values, min_size=1, max_size=2)


def test_a_spec_is_refused_when_saved_or_never_troubles_the_scheduler(admin, schedule):
    admin.host("a", facts={"rack": "7"})
    admin.aggregate("ssd", ["a"], {"disk": "ssd, 3"})
    statuses = set()

    @settings(max_examples=EXAMPLES)
    @given(specs, st.booleans())
    def save(specs, as_metadata):
        with transaction.atomic():
            request = {"name": "r", "resources": {"VCPU": 1}, "extra_specs": {} if as_metadata else specs}
            if as_metadata:
                reply = admin.call("PATCH", "aggregates/ssd/", {"metadata": specs})
            if not as_metadata or reply.status_code == 200:
                reply = admin.call("POST", "requests/", request)
            assert reply.status_code in (201, 400, 409)
            if reply.status_code == 201:
                schedule()
                assert admin.get("requests/r/")["status"] in ("SCHEDULED_DEPLOY", "WAITING")
            transaction.set_rollback(True)
        statuses.add(reply.status_code)

    save()
    assert statuses >= {201, 400}
