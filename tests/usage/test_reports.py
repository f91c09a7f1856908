import csv
import io
import random
from collections import Counter, defaultdict
from datetime import datetime
from uuid import uuid4

import pytest
from openpyxl import load_workbook

from scheduler.actions.accounting import retention
from scheduler.models import Request, UsageInterval
from scheduler.queries.accounting import invariants
from tests.leases.clock import at
from tests.seeds import SEED

pytestmark = [pytest.mark.both_databases, pytest.mark.usefixtures("clock")]
DAY = 24


def hours(api, start, end, by="project", part="hours", query=""):
    rows = api.all(f"usage/?start={at(start)}&end={at(end)}&by={by}{query}")
    return {row[by]: row[part] for row in rows if row[part]}


def test_a_claim_counts_from_its_placement_until_its_host_lets_go(admin, tenant, place, go_to):
    admin.host("a", 8)
    place("web", 2, by=tenant)
    place("never", 99, by=tenant)
    go_to(10)
    assert hours(admin, 0, 24) == {"shop": {"VCPU": 4}}
    tenant.delete("requests/web/", 202)
    go_to(11)
    admin.report("web", "DELETED")
    go_to(20)
    assert hours(admin, 0, 24) == {"shop": {"VCPU": 6}}
    assert (hours(admin, 8.5, 9), hours(admin, 11, 24), hours(admin, 30, 40)) == ({"shop": {"VCPU": 1}}, {}, {})


def test_it_outlives_retention_and_the_project(admin, tenant, place, go_to):
    admin.host("a", 8)
    place("web", 2, by=tenant)
    go_to(9)
    admin.delete("requests/web/?force=true", 202)
    go_to(400 * DAY)
    retention.prune()
    assert not Request.objects.exists()
    admin.patch("projects/shop/", {"name": "store"})
    admin.delete("projects/store/")
    assert (hours(admin, 0, 24), hours(admin, 0, 24, "request")) == ({"store": {"VCPU": 2}}, {"web": {"VCPU": 2}})


def test_placement_clients_and_volumes_count_and_a_tenant_sees_only_its_own(admin, tenant, placement, go_to):
    host, shop = admin.host("a", 8)["id"], admin.get("projects/shop/")["id"]
    admin.aggregate("all", ["a"], {"availability_zone": "east"})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "all"})
    tenant.post("volumes/", {"name": "data", "size_gb": 10})
    consumers = {uuid4(): "their-project", uuid4(): shop.replace("-", "")}
    for id, project in consumers.items():
        body = {"allocations": {host: {"resources": {"VCPU": 2}}}, "project_id": project, "user_id": "u"}
        placement.call(
            "PUT", f"allocations/{id}", body | {"consumer_generation": None, "consumer_type": "INSTANCE"}, 204
        )
    go_to(9)
    placement.call("DELETE", f"allocations/{next(iter(consumers))}", expect=204)
    go_to(10)
    assert hours(admin, 0, 24) == {"shop": {"DISK_GB": 20, "VCPU": 4}, "their-project": {"VCPU": 2}}
    assert hours(tenant, 0, 24, "zone") == {"east": {"VCPU": 4}, None: {"DISK_GB": 20}}
    assert len(hours(tenant, 0, 24, "request")) == 2
    tenant.get("usage/?project=admin", 400)
    assert max(tenant.get(f"usage/history/?start={at(8)}")["held"]["VCPU"]) == 2


def test_what_a_lease_keeps_unused_is_told_apart_and_priced(admin, tenant, book, place, go_to):
    admin.host("a", 8)
    book("course", 10, 14, 2, by=tenant, count=3)
    go_to(10)
    go_to(11)
    place("student", 2, by=tenant, lease="course")
    go_to(14)
    go_to(15)
    assert admin.get("usage/")["results"][0]["cost"] is None
    admin.patch("usage/prices/", {"currency": "EUR", "prices": {"VCPU": 0.5}})
    [row] = tenant.get("usage/")["results"]
    assert (row["hours"], row["cost"]) == ({"VCPU": 8}, 4)
    assert (row["unused_lease_hours"], row["unused_lease_cost"]) == ({"VCPU": 6 + 3 * 4}, 9)


def test_files_have_every_row_and_keep_names_as_text(admin, as_admin, place, go_to):
    admin.host("a", 8)
    for name in ("=1+1", "b", "c"):
        place(name)
    go_to(10)
    first = admin.get("usage/?by=request&limit=2")
    assert [len(page["results"]) for page in (first, admin.get(first["next"]))] == [2, 1]
    table = list(csv.DictReader(io.StringIO(admin.call("GET", "usage/export/?by=request").content.decode())))
    assert sorted((row["request"], row["hours:VCPU"]) for row in table) == [(n, "2.0") for n in ("'=1+1", "b", "c")]
    sheet = load_workbook(io.BytesIO(admin.call("GET", "usage/export/?format=xlsx").content)).active
    assert [cell.value for cell in sheet[2]][:2] == ["admin", 6]
    assert "Total 6.0" in as_admin.get("/usage/?by=request").text
    assert "end must be after start" in as_admin.get("/usage/?start=2031-03-02&end=2031-03-01", 400).text


def test_the_trend_says_when_a_class_runs_out(admin, as_admin, place, go_to):
    admin.host("a", 100)
    for day in range(10):
        go_to(8 + day * DAY)
        place(f"r{day}", 4)
        if day == 0:
            assert [each["per_day"] for each in admin.get("usage/trends/")["results"]] == [None, None]
    go_to(8 + 10 * DAY)
    trends = {each["resource_class"]: each for each in admin.get("usage/trends/")["results"]}
    assert trends["VCPU"]["per_day"] == pytest.approx(4, rel=0.02)
    assert (trends["VCPU"]["runs_out_at"][:10], trends["MEMORY_MB"]["runs_out_at"]) == (at(25 * DAY)[:10], None)
    assert "About 28 March 2031" in as_admin.get("/usage/charts/").text


def test_the_audit_finds_a_claim_that_is_not_counted(admin, place):
    admin.host("a")
    place("r")
    UsageInterval.objects.all().delete()
    assert "No usage is counted" in invariants.breaches()[0]


def _replayed(events, sizes, start, end):
    """From the events alone: a request has its host's zone, and the size that it asked for until a resize arrives."""
    held, found = {}, defaultdict(Counter)
    start, end = (datetime.fromisoformat(at(each)) for each in (start, end))

    def close(id, time):
        if id in held:
            since, labels, cpus = held.pop(id)
            for label in labels.items():
                found[label]["VCPU"] += cpus * max((min(time, end) - max(since, start)).total_seconds(), 0) / 3600

    flavors = {}
    for event in events:
        data, time = event["data"], datetime.fromisoformat(event["time"])
        if event["key"].startswith("move/") and data["status"] == "CONFIRMED" and data["kind"] == "resize":
            flavors[data["request_id"]] = sizes[data["id"]]
        elif event["key"].startswith("request/"):
            close(data["id"], time)
            if data["host"]:
                flavor = flavors.setdefault(data["id"], sizes[data["id"]])
                labels = {"project": data["project"], "request": data["name"], "zone": data["host"], "flavor": flavor}
                held[data["id"]] = time, labels, int(flavor[1:])
    for id in list(held):
        close(id, end)
    return found


@pytest.mark.soak
@pytest.mark.parametrize("round", range(3))
def test_reports_equal_a_replay_of_the_events(admin, tenant, place, go_to, clock, round):
    chance, sizes, alive = random.Random(f"{SEED} {round}"), {}, []
    for zone in ("east", "west"):
        admin.aggregate(zone, [admin.host(zone, 24)["name"]], {"availability_zone": zone})
    flavors = [admin.post("flavors/", {"name": f"c{n}", "resources": {"VCPU": n}})["name"] for n in (1, 3, 8)]
    for number in range(70):
        clock.hours += chance.choice([0, 0.001, chance.uniform(0, 4 * DAY)])
        flavor, step = chance.choice(flavors), chance.choice(["new", "move", "move", "delete"] if alive else ["new"])
        request = admin.get(f"requests/{chance.choice(alive)}/") if alive else None
        if step == "new" or not (request["host"] or step == "delete"):
            alive.append(place(f"r{number}", flavor=flavor, by=chance.choice([admin, tenant]))["id"])
            sizes[alive[-1]] = flavor
        elif step == "delete":
            alive.remove(admin.delete(f"requests/{request['id']}/?force=true", 202)["id"])
        elif request["move"]:
            admin.post(f"moves/{request['move']}/{chance.choice(['confirm', 'confirm', 'revert'])}/", None, 200)
        else:
            admin.report(request["id"], "RUNNING")
            move = admin.call("POST", f"requests/{request['id']}/move/", chance.choice([{}, {"flavor": flavor}])).json()
            sizes[move.get("id")] = flavor
    go_to(now := clock.hours + 1)
    events = admin.all("events/")
    assert now > 30 * DAY and any(each["status"] == "CONFIRMED" for each in admin.all("moves/"))
    april = 29 * DAY
    for start, end in [(0, april), (april, now), *(sorted(chance.uniform(0, now) for _ in "ab") for _ in range(3))]:
        expected = _replayed(events, sizes, start, end)
        for by in ("project", "request", "flavor", "zone"):
            reported = {label: amounts["VCPU"] for label, amounts in hours(admin, start, end, by).items()}
            replayed = {label: each["VCPU"] for (kind, label), each in expected.items() if kind == by and each["VCPU"]}
            assert {label: n for label, n in reported.items() if n} == pytest.approx(replayed, abs=1e-6)
        past = admin.get(f"usage/history/?start={at(start)}&end={at(end)}")
        whole = sum(
            sum(each["VCPU"] for each in hours(admin, start, end, part=p).values()) for p in ("hours", "move_hours")
        )
        assert sum(past["held"].get("VCPU", [])) * past["step_seconds"] / 3600 == pytest.approx(whole, abs=1)
