import re
from html import unescape

import pytest

from scheduler.actions.teams import approval_records
from scheduler.models import Lease
from tests.leases.clock import at
from tests.pages.visitor import Visitor

pytestmark = pytest.mark.both_databases
WAITS = "PENDING_APPROVAL"


def status(api, name, kind="requests"):
    return api.get(f"{kind}/{name}/")["status"]


def pending(api):
    return api.all("approvals/?status=PENDING")


def test_a_large_request_holds_nothing_until_another_person_approves_it(manager, tenant, admin, schedule):
    assert tenant.request("at-the-limit", 8)["status"] == "REQUESTED_NEW"
    big = tenant.request("big", 9)
    assert (big["status"], big["reason"]) == (WAITS, "It needs approval: 9 VCPU is above 8.")
    schedule()
    assert (status(tenant, "big"), tenant.get("projects/shop/")["used"]["VCPU"]) == (WAITS, 8)
    tenant.post("requests/big/approve/", None, 403)
    assert manager.post("requests/big/approve/?dry_run=true", None, 200)["status"] == "REQUESTED_NEW"
    assert status(tenant, "big") == WAITS
    manager.post("requests/big/approve/", None, 200)
    schedule()
    assert manager.post("requests/big/approve/", None, 200)["status"] == "SCHEDULED_DEPLOY"
    assert admin.post("requests/big/reject/", None, 409)["code"] == "not_pending_approval"
    manager.post("requests/at-the-limit/approve/", None, 409)


def test_a_rejection_is_final_and_says_who_and_why(manager, tenant, schedule):
    tenant.request("big", 9)
    rejected = manager.post("requests/big/reject/", {"reason": "Use two."}, 200)
    assert (rejected["status"], rejected["reason"]) == ("ERROR", "It was rejected by boss. Use two.")
    manager.post("requests/big/approve/", None, 409)
    tenant.patch("requests/big/", {"resources": {"VCPU": 10}}, 409)
    schedule()


def test_nobody_approves_their_own_under_any_name_or_by_editing_anothers(manager, tenant, admin):
    manager.request("own", 9)
    admin.request("admins", 9, project="shop")
    admin.patch("users/boss/", {"name": "chief"})
    assert manager.post("requests/own/approve/", None, 403)["code"] == "own_approval"
    admin.post("requests/admins/approve/", None, 403)
    tenant.request("theirs", 9)
    manager.patch("requests/theirs/", {"resources": {"VCPU": 30}})
    tenant.patch("requests/theirs/", {"resources": {"VCPU": 29}})
    manager.post("requests/theirs/approve/", None, 403)
    admin.post("requests/theirs/approve/", None, 200)
    admin.patch("projects/shop/", {"approval_above": {"VCPU": 9}})
    manager.post("requests/own/approve/", None, 200)


def test_an_edit_voids_the_approval_that_was_seen(manager, tenant):
    tenant.request("big", 9)
    [seen], tag = pending(manager), manager.call("GET", "requests/big/")["ETag"]
    tenant.patch("requests/big/", {"resources": {"VCPU": 32}})
    manager.post(f"approvals/{seen['id']}/approve/", None, 409)
    manager.post("requests/big/approve/", None, 412, {"If-Match": tag})
    assert [each["amounts"] for each in pending(manager)] == [{"VCPU": 32}]


def test_an_edit_moves_a_request_in_and_out_of_approval(manager, tenant, admin, schedule):
    tenant.request("r", 1, extra_specs={"trait:CUSTOM_NONE": "required"})
    schedule()
    assert tenant.patch("requests/r/", {"resources": {"VCPU": 16}})["status"] == WAITS
    schedule()
    manager.post("requests/r/approve/", None, 200)
    assert tenant.patch("requests/r/", {"resources": {"VCPU": 12}, "name": "s"})["status"] == "REQUESTED_NEW"
    assert tenant.patch("requests/s/", {"resources": {"VCPU": 13}})["status"] == WAITS
    assert tenant.patch("requests/s/", {"resources": {"VCPU": 2}})["status"] == "REQUESTED_NEW"
    schedule()
    assert (pending(admin), tenant.get("projects/shop/")["used"]["VCPU"]) == ([], 2)


def test_no_way_in_gets_round_it(manager, tenant, admin, schedule):
    flavor = admin.post("flavors/", {"name": "big", "resources": {"VCPU": 9, "MEMORY_MB": 1}})
    image = admin.post("images/", {"name": "debian"})
    tenant.post("requests/bulk/", {"requests": [{"name": "bulk", "flavor": "big"}]})
    tenant.post("import/requests/", [{"name": "imported", "vcpus": 9}, {"name": "grown", "vcpus": 1}], 200)
    tenant.post("import/requests/", [{"name": "grown", "vcpus": 9}], 200)
    tenant.request("by-spec", resources={}, extra_specs={"resources:VCPU": "9"})
    tenant.request("in-groups", resources={}, extra_specs={"resources1:VCPU": "5", "resources2:VCPU": "5"})
    tenant.request("pinned", 9, extra_specs={"hw:cpu_policy": "dedicated"})
    server = {"server": {"name": "nova", "flavorRef": flavor["id"], "imageRef": image["id"]}}
    nova = {"X-Auth-Token": tenant.token}
    id = tenant.post("/compute/v2.1/servers", server, 202, nova)["server"]["id"]
    Visitor("tenant").get("/requests/new/").submit(name="page", flavor="big")
    schedule()
    assert [each["status"] for each in tenant.all("requests/")] == [WAITS] * 8
    assert tenant.call("GET", f"/compute/v2.1/servers/{id}", headers=nova).json()["server"]["status"] == "BUILD"
    assert tenant.post("forecast/", {"request": {"flavor": "big"}}, 200)["needs_approval"]


def test_an_atomic_batch_waits_and_starts_whole(manager, tenant, schedule):
    sizes = {"small": 1, "large": 9, "spare": 1}
    batch = [{"name": name, "resources": {"VCPU": cpus}} for name, cpus in sizes.items()]
    assert tenant.post("requests/bulk/?dry_run=true", {"requests": batch, "atomic": True})["explanation"]["fits"]
    tenant.post("requests/bulk/", {"requests": batch, "atomic": True})
    tenant.delete("requests/spare/", 202)
    schedule()
    assert [(each["count"], each["amounts"]) for each in pending(tenant)] == [(2, {"VCPU": 10})]
    assert status(tenant, "small") == WAITS
    manager.post("requests/small/approve/", None, 200)
    schedule()
    assert [each["status"] for each in tenant.all("requests/")] == ["SCHEDULED_DEPLOY"] * 2


def test_quota_is_checked_when_it_is_asked_and_again_when_it_is_approved(manager, tenant, admin, schedule):
    admin.patch("projects/shop/", {"quota": {"VCPU": 12}})
    assert tenant.request("too-large", 13, expect=409)["code"] == "quota_exceeded"
    tenant.request("big", 9)
    tenant.request("small", 4)
    outlook = manager.get("approvals/big/outlook/")
    assert (outlook["fits"], outlook["refusal"]) == (False, manager.post("requests/big/approve/", None, 409)["detail"])
    assert len(pending(manager)) == 1
    tenant.delete("requests/big/", 202)
    schedule()
    assert pending(manager) == []


def test_the_outlook_is_what_then_happens_and_names_no_host_to_a_manager(manager, tenant, admin, schedule):
    for name, cpus, outcome in (("fits", 20, "SCHEDULED_DEPLOY"), ("never", 33, "WAITING")):
        tenant.request(name, cpus)
        theirs, whole = (api.get(f"approvals/{name}/outlook/") for api in (manager, admin))
        manager.post(f"requests/{name}/approve/", None, 200)
        schedule()
        request = admin.get(f"requests/{name}/")
        assert (request["status"], theirs["fits"]) == (outcome, outcome != "WAITING")
        assert (theirs["explanation"]["host"], whole["explanation"]["host"]) == (None, request["host"])


def test_a_resize_past_the_threshold_is_asked_for_and_leaves_the_guest_alone(manager, tenant, admin, place, schedule):
    place("web", 4, by=tenant)
    admin.report("web", "RUNNING")
    admin.post("flavors/", {"name": "big", "resources": {"VCPU": 12}})
    assert tenant.post("requests/web/move/", {"flavor": "big"}, 409)["code"] == "approval_needed"
    assert "needs approval" in tenant.post("requests/web/explain-move/", {"flavor": "big"}, 200)["note"]
    tenant.post("approvals/", {"request": "web", "resize": {"resources": {"VCPU": 5}}}, 409)
    tenant.post("approvals/", {"request": "web", "resize": {"flavor": "big"}})
    assert (tenant.all("moves/"), status(tenant, "web")) == ([], "RUNNING")
    admin.patch("flavors/big/", {"resources": {"VCPU": 30}})
    assert manager.post("requests/web/approve/", None, 409)["code"] == "approval_outdated"
    admin.patch("flavors/big/", {"resources": {"VCPU": 12}})
    admin.post(f"moves/{manager.post('requests/web/approve/', None, 200)['move']}/confirm/", None, 200)
    admin.post(f"moves/{tenant.post('requests/web/move/', {})['id']}/confirm/", None, 200)
    tenant.post("approvals/", {"request": "web", "resize": {"resources": {"MEMORY_MB": 1}}}, 409)
    assert (
        "has been asked"
        in Visitor("tenant")
        .get(f"/requests/{tenant.get('requests/web/')['id']}/resize/")
        .submit(flavor=admin.post("flavors/", {"name": "huge", "resources": {"VCPU": 20}})["name"])
        .text
    )
    assert tenant.get("requests/web/")["resources"] == {"VCPU": 12}
    tenant.delete("requests/web/", 202)
    schedule()
    assert pending(tenant) == []


def test_a_lease_counts_whole_and_keeps_no_room_until_it_is_approved(manager, tenant, admin, book, go_to):
    assert book("course", 10, 12, 8, by=tenant, count=8)["status"] == WAITS
    book("course", 10, 12, 1, by=tenant, expect=409)
    assert tenant.request("early", lease="course", resources={}, expect=409)["code"] == "lease_not_approved"
    book("rival", 10, 12, 32)
    assert manager.post("leases/course/approve/", None, 409)["code"] == "no_room_for_lease"
    assert not manager.get("approvals/course/outlook/")["fits"]
    admin.delete("leases/rival/")
    go_to(11)
    approved = manager.post("leases/course/approve/", None, 200)
    assert (approved["status"], approved["start"], approved["reason"]) == ("ACTIVE", at(11), None)
    assert tenant.request("drawn", 20, lease="course")["status"] == "REQUESTED_NEW"
    assert tenant.patch("requests/drawn/", {"lease": None})["status"] == WAITS
    go_to(11.5)


def test_a_lease_cannot_grow_or_last_longer_past_the_threshold_unasked(manager, tenant, book, go_to):
    book("small", 10, 12, 4, by=tenant, count=2)
    tenant.patch("leases/small/", {"end": at(13)})
    assert tenant.patch("leases/small/", {"count": 3}, 409)["code"] == "approval_needed"
    asked = tenant.post("approvals/", {"lease": "small", "change": {"count": 3}})
    assert "count was 2 now 3" in Visitor("boss").get(f"/approvals/{asked['id']}/").text
    assert manager.post("leases/small/approve/", None, 200)["count"] == 3
    tenant.patch("leases/small/", {"end": at(12), "name": "class"})
    tenant.patch("leases/class/", {"end": at(14)}, 409)
    asked = tenant.post("approvals/", {"lease": "class", "change": {"end": at(14)}})
    tenant.post(f"approvals/{asked['id']}/withdraw/", None, 200)
    assert book("hosts", 20, 21, by=tenant, whole_hosts=True)["status"] == WAITS
    go_to(9)
    assert tenant.get("leases/class/")["end"] == at(12)


def test_a_waiting_lease_ends_by_rejection_deletion_shrinking_or_the_clock(manager, tenant, book, go_to):
    for name in ("rejected", "deleted", "shrunk", "forgotten"):
        book(name, 10, 12, 9, by=tenant)
    assert manager.post("leases/rejected/reject/", None, 200)["reason"] == "It was rejected by boss."
    tenant.delete("leases/deleted/")
    assert tenant.patch("leases/shrunk/", {"resources": {"VCPU": 2}})["status"] == "PENDING"
    go_to(11)
    assert [each["name"] for each in pending(tenant)] == ["forgotten"]
    go_to(12)
    assert (pending(tenant), status(tenant, "forgotten", "leases")) == ([], "CANCELLED")


def test_a_waiting_request_keeps_its_group_and_volume_and_a_rejection_frees_them(manager, tenant, admin, schedule):
    admin.aggregate("all", ["a", "b"], {})
    admin.post("pools/", {"name": "nfs", "capacity_gb": 100, "aggregate": "all"})
    tenant.post("volumes/", {"name": "data", "size_gb": 1})
    tenant.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    tenant.request("first", 9, volumes=["data"], group="apart")
    schedule()
    manager.post("requests/first/reject/", None, 200)
    tenant.request("second", 9, volumes=["data"], group="apart")
    manager.post("requests/second/approve/", None, 200)
    schedule()
    assert tenant.get("volumes/data/")["status"] == "ATTACHED"


def test_what_runs_already_is_adopted_without_approval_or_expiry(manager, admin, schedule):
    admin.patch("projects/shop/", {"max_lifetime": 60})
    admin.post("hosts/", {"name": "metal", "kind": "baremetal", "inventory": {"VCPU": 64}})
    admin.post("machines/metal/adopt/", {"project": "shop"})
    schedule()
    assert (status(admin, "metal"), admin.get("requests/metal/")["expires_at"]) == ("RUNNING", None)


def test_only_so_much_may_wait(manager, tenant, monkeypatch):
    monkeypatch.setattr(approval_records, "MAX_PENDING", 2)
    tenant.request("one", 9)
    two = [{"resources": {"VCPU": 9}}] * 2
    assert tenant.post("requests/bulk/", {"requests": two, "atomic": True}, 409)["code"] == "too_many"


def test_a_manager_sees_the_fit_and_approves_in_one_click(manager, tenant):
    path, boss = f"/requests/{tenant.request('big', 9)['id']}/", Visitor("boss")
    assert "Approve" not in Visitor("tenant").get(path).text
    page = boss.get(path)
    assert "It would fit now." in page.text
    target, key = re.search(r'hx-post="([^"]+/approve/)".*?"submission": "([^"]+)"', unescape(page.html)).groups()
    for _ in range(2):
        assert "Approved: big." in boss.post(target, {"submission": key}).text
    assert status(tenant, "big") == "REQUESTED_NEW"


def test_a_change_is_sized_with_the_rights_of_whoever_asked_for_it(manager, tenant, admin, place):
    admin.post("flavors/", {"name": "small", "resources": {"VCPU": 2}})
    place("web", by=tenant, flavor="small")
    admin.report("web", "RUNNING")
    asked = admin.post("approvals/", {"request": "web", "resize": {"resources": {"VCPU": 12}}})
    manager.post(f"approvals/{asked['id']}/approve/", {}, 200)
    assert [move["kind"] for move in admin.all("moves/")] == ["resize"]


def test_an_admins_approval_does_not_make_a_members_specs_an_admins(manager, tenant, admin):
    times = {"start": "2999-01-01T00:00:00Z", "end": "2999-01-02T00:00:00Z"}
    tenant.post("leases/", {"name": "talk", "resources": {"VCPU": 2}, **times})
    asked = tenant.post("approvals/", {"lease": "talk", "change": {"count": 6, "extra_specs": {"own:key": "1"}}})
    admin.post(f"approvals/{asked['id']}/approve/", {}, 200)
    assert list(Lease.objects.values_list("count", "by_admin")) == [(6, False)]


def test_the_form_for_more_quota_keeps_what_a_colleague_has_asked_for(admin, manager, as_tenant):
    project = admin.patch("projects/shop/", {"quota": {"VCPU": 10, "requests": 5}})
    manager.post("approvals/", {"quota": {"VCPU": 20}, "message": "For the sale"})
    form = as_tenant.get(f"/projects/{project['id']}/quota/")
    assert "boss has asked already" in form.html and form.submit().saved
    [pending] = admin.all("approvals/?status=PENDING")
    assert (pending["amounts"], pending["message"]) == ({"VCPU": 20}, "For the sale")
    assert "All that await approval" in as_tenant.get(f"/approvals/{pending['id']}/").html
