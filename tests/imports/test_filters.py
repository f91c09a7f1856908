"""Lists and their exports filter alike, on both databases."""

import csv
import io
from urllib.parse import urlencode

import pytest

pytestmark = pytest.mark.both_databases

MATCHES = {
    "hosts": {
        "q=A_": ["a_1"],
        "q=%25": ["b%"],
        "zone=east": ["a_1"],
        "aggregate=rack&trait=CUSTOM_X": ["a_1"],
        "enabled=false": ["b%"],
        "kind=baremetal": ["b%"],
        "state=up": [],
    },
    "aggregates": {"key=hw:disk": ["rack"], "key=0": ["numbered"], "host=a_1": ["rack"], "zone=EAST": []},
    "flavors": {"q=SMALL": ["small"], "q=%5C": []},
    "requests": {
        "status=WAITING": ["big"],
        "status=WAITING&status=SCHEDULED_DEPLOY": ["big", "vm"],
        "project=shop": ["big"],
        "flavor=small": ["vm"],
        "host=a_1": ["vm"],
    },
}


@pytest.fixture
def rows(admin, tenant, schedule):
    admin.host("a_1", traits=["CUSTOM_X"])
    admin.host("ab1", 0, inventory={})
    admin.host("b%", enabled=False, kind="baremetal")
    admin.aggregate("rack", ["a_1"], {"availability_zone": "east", "hw:disk": "ssd"})
    admin.aggregate("numbered", [], {"0": "zero"})
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})
    admin.post("requests/", {"name": "vm", "flavor": "small"})
    tenant.request("big", 99)
    schedule()


@pytest.mark.parametrize("kind", MATCHES)
def test_a_filter_gives_the_same_rows_in_rest_and_in_a_page_s_export(admin, as_admin, rows, kind):
    for query, names in MATCHES[kind].items():
        exported = csv.DictReader(io.StringIO(as_admin.client.get(f"/{kind}/?{query}&export=csv").content.decode()))
        assert (query, sorted(row["name"] for row in admin.all(f"{kind}/?{query}"))) == (query, names)
        assert (query, sorted(row["name"] for row in exported)) == (query, names)


def test_no_filter_of_any_list_fails_on_an_odd_value(admin, rows):
    calls = [
        f"{path.removeprefix('/api/v1/')}?{urlencode({parameter['name']: value})}"
        for path, methods in admin.get("schema/?format=json")["paths"].items()
        if "{" not in path and methods.get("get", {}).get("operationId", "").endswith("list")
        for parameter in methods["get"].get("parameters", ())
        if parameter["in"] == "query"
        for value in ("\\", "\x00", "9" * 20)
    ]
    assert len(calls) > 300
    assert [call for call in calls if admin.call("GET", call).status_code not in (200, 400)] == []
