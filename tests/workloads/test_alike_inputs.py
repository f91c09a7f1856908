"""Inputs that differ only in their names are checked once, and give what each would give alone."""

import pytest

from scheduler.actions.workloads import admission

pytestmark = pytest.mark.both_databases
OWN = {"id", "name", "revision", "created_at", "status_at"}
VARIANTS = [
    {},
    {"priority": 0},
    {"priority": 3},
    {"project": "other"},
    {"tags": ["a"], "metadata": {"k": "v"}},
    {"extra_specs": {"hw:cpu_policy": "dedicated"}},
    {"kind": "container", "image": "example.org/a:1", "environment": {"A": "1"}},
    {"kind": "container", "image": "example.org/a:1", "environment": {"A": "2"}},
    {"group": "apart", "expires_at": "2999-01-01T00:00:00Z"},
]


@pytest.mark.parametrize("most", [2, admission.MAX_PATTERNS])
def test_a_bulk_gives_what_single_calls_give(admin, monkeypatch, most):
    monkeypatch.setattr(admission, "MAX_PATTERNS", most)
    admin.post("projects/", {"name": "other"})
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    asked = [{"resources": {"VCPU": 2}} | variant for variant in VARIANTS] * 3
    named = [each | {"name": f"r{number}"} if number % 2 else each for number, each in enumerate(asked)]
    together = admin.post("requests/bulk/", {"requests": named})["results"]
    alone = [admin.post("requests/", each) for each in asked]

    def shared(view):
        return {key: value for key, value in admin.get(f"requests/{view['id']}/").items() if key not in OWN}

    assert list(map(shared, together)) == list(map(shared, alone))
    assert [each["name"] for each in together] == [
        given.get("name") or f"{each['kind']}-{each['id'][:8]}" for given, each in zip(named, together, strict=True)
    ]
    assert len({each["id"] for each in together}) == len(asked)
