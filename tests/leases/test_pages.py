import io
import json

import pytest

from portal.demo import provisioner, seed
from tests.imports.test_ironic import node
from tests.leases.clock import at
from tests.pages.visitor import Visitor

pytestmark = pytest.mark.usefixtures("clock")


def test_a_tenant_reserves_draws_extends_and_cancels(admin, tenant, book, go_to):
    admin.host("secret-host")
    admin.post("flavors/", {"name": "duo", "resources": {"VCPU": 2}})
    book("theirs", 12, 14)
    visitor = Visitor("tenant")
    form = visitor.get("/leases/new/")
    refused = form.submit(name="<mine>", start=at(11), end=at(13), count=2)
    assert not refused.saved
    assert "The earliest start that would work is 2031-03-03 14:00:00 UTC" in refused.text
    page = refused.submit(start=at(10), end=at(11))
    assert "2 \N{MULTIPLICATION SIGN} duo" in page.text
    assert "<mine>" not in page.html
    lease = tenant.get("leases/<mine>/")
    assert visitor.get(f"/requests/new/?lease={lease['id']}").submit(name="guest").saved
    go_to(9)
    assert "It is placed when its lease starts" in visitor.get(f"/requests/{tenant.get('requests/guest/')['id']}/").text
    go_to(10)
    assert visitor.get(page.url).rows[0][:2] == ["guest", "Scheduled"]
    assert "It could be extended to 2031-03-03 12:00:00 UTC" in visitor.get(f"{page.url}edit/").submit(end=at(13)).text
    assert visitor.get(f"{page.url}edit/").submit(end=at(12)).saved
    timeline = visitor.get("/leases/timeline/?project=shop&unit=instances&count=1&flavor=duo")
    assert "Free from 2031-03-03 14:00:00 UTC on" in timeline.text
    assert not any(word in each.html for each in (page, timeline) for word in ("secret-host", "theirs"))
    assert "Cancelled" in visitor.get(f"{page.url}cancel/").submit().text
    assert tenant.get("requests/guest/")["status"] == "REQUESTED_DELETE"


def test_the_timeline_has_rows_by_host_and_by_aggregate(admin, tenant, book):
    for name in "abc":
        admin.host(name)
    admin.aggregate("rack", ["a", "b"], {})
    book("wide", 12, 18, cpus=2, count=3)
    book("far", 24 * 9, 24 * 10)

    def rows(query):
        found = admin.get(f"leases/timeline/?{query}")["rows"]
        return {row["name"]: [(bar["name"], bar["count"]) for bar in row["leases"]] for row in found}

    assert rows("by=host&aggregate=rack") == {"a": [("wide", 1)], "b": [("wide", 1)]}
    assert rows("by=aggregate&days=10") == {"rack": [("wide", 2), ("far", 1)]}
    tenant.get("leases/timeline/?by=host", 403)
    assert tenant.get("leases/timeline/")["rows"] == []
    visitor = Visitor("admin")
    assert visitor.get("/leases/timeline/?days=1").html.count("left:50.000%;width:25.000%") == 3
    assert "wide" in visitor.get("/leases/timeline/?days=x&day=0001-01-01&by=no&aggregate=no&unit=no").text


def test_an_admin_imports_adopts_and_wipes_machines(admin):
    visitor = Visitor("admin")
    nodes = io.BytesIO(json.dumps([node("busy", "active"), node("dirty", "clean failed")]).encode())
    listed = visitor.get("/machines/import/").submit(file=nodes)
    assert [row[:2] for row in listed.rows] == [["busy", "Withheld"], ["dirty", "Clean failed"]]
    assert "1 machine whose wipe failed" in visitor.get("/").text
    busy, dirty = (node(name)["uuid"] for name in ("busy", "dirty"))
    assert "Running" in visitor.get(f"/machines/{busy}/adopt/").submit().text
    stale = visitor.get(f"/machines/{dirty}/report/")
    assert "Cleaning" in visitor.get(f"/machines/{dirty}/clean/").submit().text
    assert not stale.submit().saved
    assert "Available" in visitor.get(f"/machines/{dirty}/report/").submit().text


def test_the_demo_has_every_kind_of_consumer(admin, schedule):
    seed()
    for _ in range(2):
        provisioner.step()
    placed = [each for each in admin.all("requests/") if each["host"]]
    assert {each["kind"] for each in placed} == {"vm", "container", "baremetal"}
    assert {each["status"] for each in placed if each["kind"] == "baremetal"} == {"RUNNING"}
    assert {(each["status"], each["degraded"]) for each in admin.all("leases/")} == {
        ("ACTIVE", False),
        ("PENDING", False),
    }
    admin.delete("requests/hadoop-01/", 202)
    for expected in (1, 0):
        provisioner.step()
        assert len(admin.all("machines/?state=cleaning")) == expected
    schedule()
