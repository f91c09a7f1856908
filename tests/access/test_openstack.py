"""Every route of the OpenStack APIs, as every role and with values that no client would send."""

import json
import re
from functools import partial

import pytest

from portal.openstack.compute.server_actions import ACTIONS
from portal.openstack.services import SERVICES
from scheduler.models import Move, Provider
from tests.access import openstack, table
from tests.access.test_access import Trial
from tests.access.world import build
from tests.openstack.clients import OpenStack

ODD_VALUES = [None, "", "\x00", "x" * 300, -1, 2**70, 1.5, True, [], [[]], {}, {"": None}]


def calls(ids):
    for line, row in openstack.LINES.items():
        who, body = row if isinstance(row, tuple) else (row, None)
        method, path, *marks = line.format(**ids).split()
        version = next((mark[1:] for mark in marks if mark.startswith("@")), "2.87")
        yield (
            line,
            who,
            version,
            method,
            path,
            json.loads(re.sub(r"\{(\w+)\}", lambda name: str(ids[name[1]]), json.dumps(body))),
        )


class _AnyId(dict):
    def __missing__(self, name):
        return "id"


def test_the_table_knows_every_route_and_action():
    lines = [line.format_map(_AnyId()).split() for line in openstack.LINES]
    for service in SERVICES:
        root = f"/{service.name}/{service.version}/"
        paths = [(method, path if path.startswith("/") else f"/compute/v2.1/{path}") for method, path, *_ in lines]
        ours = [(method, path.removeprefix(root).partition("?")[0]) for method, path in paths if path.startswith(root)]
        known = {
            (method, next(route for route, pattern in service.patterns.items() if pattern.fullmatch(path)))
            for method, path in ours
        }
        assert known == {(method, route) for route, handlers in service.routes.items() for method in handlers}
    assert ACTIONS.keys() <= {name for row in openstack.LINES.values() if isinstance(row, tuple) for name in row[1]}


@pytest.fixture
def world(admin, schedule):
    world = build(admin, schedule)
    admin.patch(f"requests/{world.ids['request']}/", {"metadata": {"a": "b"}, "tags": ["a"], "group": None})
    world.keep("empty_aggregate", admin.aggregate("zzfleet-empty", [], {}))
    world.keep("larger_flavor", admin.post("flavors/", {"name": "larger", "resources": {"VCPU": 2}}))
    Move.objects.update(auto_confirm=True), Provider.objects.filter(name="zzfleet-1").update(forced_down=True)
    world.ids["move_number"] = Move.objects.get(id=world.ids["move"]).sequence
    return world


def test_as_every_role(world):
    trial = Trial(world)
    for line, who, version, method, path, body in calls(world.ids):
        for role in sorted(table.ANYONE):
            send = partial(OpenStack(world.tokens.get(role, ""), version).send, method, path, body)
            trial.call(role, line, send, allowed=role in who, sent=path + json.dumps(body))
    assert trial.faults == [], "\n".join(trial.faults)


def with_one_value_changed(given):
    yield from ODD_VALUES
    for key, value in given.items() if isinstance(given, dict) else ():
        yield from (given | {key: changed} for changed in with_one_value_changed(value))


@pytest.mark.slow
def test_no_odd_value_fails_the_server(world):
    trial = Trial(world)
    queries = [
        f"{name}={value}"
        for name in ("limit", "marker", "sort_key", "name", "user_id", "changes-since")
        for value in ("", "%00", "9" * 30)
    ]
    for line, _, version, method, path, body in calls(world.ids):
        client = OpenStack(world.tokens["admin"], version)
        sends = [(path, changed) for changed in with_one_value_changed(body)] if body else []
        sends += [
            (f"{path.partition('?')[0]}?{query}", None) for query in queries if method == "GET" and "{" not in line
        ]
        sends += [(re.sub("[^/]+$", odd, path), body) for odd in ("%00", "9" * 30, "%ff")]
        for odd_path, odd_body in sends:
            trial.call(
                "admin",
                f"{line} {odd_path} {odd_body!r:.200}",
                partial(client.send, method, odd_path, odd_body),
                allowed=None,
            )
    assert trial.faults == [], "\n".join(trial.faults)
