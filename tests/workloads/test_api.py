import pytest

from scheduler.actions.scheduling import passes
from scheduler.engine.queue import units

pytestmark = pytest.mark.both_databases


def statuses(api, request):
    return [event["data"]["status"] for event in api.all(f"events/?prefix=request/{request['id']}")]


def test_a_request_from_submission_to_deletion(admin, place):
    admin.host("h")
    request = place("vm", 2)
    assert [(claim["request"], claim["amount"]) for claim in admin.all("claims/?host=h")] == [("vm", 2)]
    for status in ("DEPLOYING", "DEPLOYING", "RUNNING", "STOPPED", "RUNNING"):
        assert admin.report("vm", status)["status"] == status
    admin.report("vm", "DELETED", expect=409)
    admin.delete("requests/vm/", 202)
    assert admin.get("hosts/h/")["used"]["VCPU"] == 2
    for reference in ("vm", "vm", request["id"]):
        admin.report(reference, "DELETED")
    admin.report(request["id"], "RUNNING", expect=409)
    assert " ".join(statuses(admin, request)) == (
        "REQUESTED_NEW SCHEDULED_DEPLOY DEPLOYING RUNNING STOPPED RUNNING REQUESTED_DELETE DELETED"
    )
    assert (admin.all("claims/"), admin.all("requests/"), admin.get("projects/admin/")["used"]) == (
        [],
        [],
        {"requests": 0},
    )
    assert place("vm")["id"] != request["id"]


def test_a_failed_deploy_tries_other_hosts_and_the_third_failure_is_an_error(admin, place, schedule):
    for name in "abc":
        admin.host(name)
    tried = [place("vm")["host"]]
    for attempt in (1, 2, 3):
        admin.report("vm", "ERROR", attempt)
        admin.report("vm", "ERROR", attempt)
        schedule()
        admin.report("vm", "RUNNING", attempt, expect=409)
        tried.append(admin.get("requests/vm/")["host"])
    assert tried == ["a", "b", "c", None]
    assert (admin.get("requests/vm/")["status"], admin.all("claims/")) == ("ERROR", [])


def test_an_error_after_running_keeps_its_claim_until_a_forced_delete(admin, tenant, place):
    admin.host("h")
    place("vm", by=tenant)
    admin.report("vm", "RUNNING")
    assert admin.report("vm", "ERROR")["host"] == "h"
    tenant.delete("requests/vm/?force=true", 403)
    assert admin.delete("requests/vm/?force=true", 202)["claims"] == []


def test_the_oldest_that_fits_goes_first_and_none_blocks_another(admin, place, schedule):
    admin.host("h", cpus=2)
    place("holder", 2)
    waiting = [place(name, cpus) for name, cpus in (("huge", 9), ("older", 2), ("younger", 2))]
    admin.delete("requests/holder/?force=true", 202)
    admin.request("newest", 2)
    schedule()
    assert [request["name"] for request in admin.all("requests/?host=h")] == ["older"]
    assert statuses(admin, waiting[1]) == ["REQUESTED_NEW", "WAITING", "REQUESTED_NEW", "SCHEDULED_DEPLOY"]


@pytest.mark.parametrize(
    ("block", "unblock"),
    [
        (("hosts/h/", {"enabled": False}), ("hosts/h/", {"enabled": True})),
        (("hosts/h/", {"inventory": {"VCPU": 1}}), ("aggregates/a/", {"metadata": {"cpu_allocation_ratio": 2}})),
        (("projects/admin/", {"confined": True}), ("projects/admin/", {"confined": False})),
        (("aggregates/a/", {"metadata": {"instance_type": "x"}}), ("aggregates/a/", {"hosts": []})),
        (("hosts/h/", {"inventory": {"VCPU": 1}}), ("requests/r/", {"resources": {"VCPU": 1}})),
    ],
)
def test_a_waiting_request_is_tried_again_when_capacity_or_policy_changes(admin, place, schedule, block, unblock):
    admin.host("h")
    admin.aggregate("a", ["h"], {})
    admin.patch(*block)
    assert place("r", 2)["status"] == "WAITING"
    admin.patch(*unblock)
    schedule()
    assert admin.get("requests/r/")["host"] == "h"


def test_a_waiting_reason_follows_the_fleet(admin, place, schedule):
    assert {place(name, 8)["reason"] for name in "ab"} == {"There are no hosts."}
    admin.host("h", cpus=4)
    schedule()
    assert all("8 wanted and 4 free" in request["reason"] for request in admin.all("requests/"))


def test_a_long_queue_is_placed_over_several_passes(admin, schedule, settings):
    settings.SCHEDULER_BATCH_SIZE = 4
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1 + n % 2}} for n in range(30)]})
    schedule()
    admin.host("h", cpus=45)
    schedule()
    assert admin.get("hosts/h/")["used"]["VCPU"] == 45


def test_one_projects_flood_does_not_hold_up_another(admin, tenant):
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 20})
    tenant.request("modest")
    assert "modest" in [outcome.unit[0].name for outcome in passes.decide_pass(4).outcomes]


def test_without_waiting_no_fit_is_an_error_that_holds_nothing(admin, place):
    assert place("r", wait=False)["status"] == "ERROR"
    assert admin.get("projects/admin/")["used"] == {"requests": 0}
    assert admin.delete("requests/r/", 202)["status"] == "DELETED"


def test_an_atomic_batch_is_placed_whole_or_not_at_all(admin, schedule):
    admin.host("a", cpus=4)
    batch = [{"name": f"r{number}", "resources": {"VCPU": 2}} for number in range(3)]
    admin.post("requests/bulk/", {"requests": batch, "atomic": True})
    schedule()
    assert ({request["status"] for request in admin.all("requests/")}, admin.all("claims/")) == ({"WAITING"}, [])
    admin.host("b", cpus=2)
    schedule()
    assert len(admin.all("claims/")) == 3


def test_one_bad_item_refuses_the_whole_bulk(admin):
    good = {"name": "same", "resources": {"VCPU": 1}}
    assert list(admin.post("requests/bulk/", {"requests": [good, {"flavor": "x"}]}, 400)["errors"]) == [
        "requests.1.flavor"
    ]
    assert list(admin.post("requests/bulk/", {"requests": [good, good]}, 409)["errors"]) == ["requests.1.name"]
    admin.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}}] * 1001}, 400)
    assert admin.all("requests/") == []


def test_quota_counts_waiting_requests_and_amounts_in_specs(admin, tenant):
    admin.patch("projects/shop/", {"quota": {"requests": 2, "VCPU": 4}})
    tenant.request("a", 3)
    assert tenant.request("b", 1, extra_specs={"resources_X:VCPU": "1"}, expect=409)["code"] == "quota_exceeded"
    tenant.request("b", 1)
    tenant.patch("requests/b/", {"resources": {"VCPU": 2}}, 409)
    assert list(tenant.request("c", resources={"DISK_GB": 1}, expect=409)["errors"]) == ["quota.requests"]
    tenant.delete("requests/a/", 202)
    assert tenant.get("projects/shop/")["used"] == {"requests": 1, "VCPU": 1}


def test_a_tenant_may_add_to_a_flavor_but_not_change_it(admin, tenant):
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 2}, "extra_specs": {"disk": "ssd"}})
    for change in (
        {"extra_specs": {"disk": "hdd"}},
        {"extra_specs": {"resources:VCPU": "0"}},
        {"resources": {"VCPU": 1}},
    ):
        assert tenant.request("r", flavor="f", expect=400, **change)["code"] == "flavor_fixed"
    added = tenant.request("r", flavor="f", extra_specs={"rack": "r1"}, resources={"DISK_GB": 5})
    assert (added["effective_specs"], added["resources"]) == ({"disk": "ssd", "rack": "r1"}, {"VCPU": 2, "DISK_GB": 5})
    admin.patch("flavors/f/", {"resources": {"VCPU": 64}})
    assert tenant.get("requests/r/")["resources"]["VCPU"] == 2


def test_named_hosts_pass_the_rules_and_bind_only_the_first_placement(admin, tenant, place, schedule):
    admin.host("small", cpus=1)
    admin.host("large", cpus=8)
    tenant.request("r", candidate_hosts=["small"], expect=403)
    assert place("too-big", 2, candidate_hosts=["small"])["status"] == "WAITING"
    assert place("r", candidate_hosts=["small"])["host"] == "small"
    admin.patch("requests/too-big/", {"name": "renamed"})
    admin.report("r", "ERROR")
    schedule()
    assert admin.get("requests/r/")["host"] == "large"


def test_a_request_that_breaks_the_engine_fails_alone(admin, schedule, monkeypatch):
    real = units.decide
    monkeypatch.setattr(
        units, "decide", lambda snapshot, demand, *more: real(snapshot, demand, *more) if demand.zone is None else 1 / 0
    )
    admin.host("h")
    admin.request("bad", zone="default")
    admin.request("good")
    schedule()
    assert [request["status"] for request in admin.all("requests/")] == ["ERROR", "SCHEDULED_DEPLOY"]


def test_a_placed_request_joins_a_group_only_if_the_rule_holds(admin, place):
    admin.host("h")
    admin.post("groups/", {"name": "g", "policy": "anti-affinity"})
    place("a"), place("b")
    admin.patch("requests/a/", {"group": "g"})
    assert admin.patch("requests/b/", {"group": "g"}, 409)["code"] == "group_conflict"
    admin.patch("groups/g/", {"max_per_scope": 2})
    admin.patch("requests/b/", {"group": "g"})
    admin.patch("groups/g/", {"max_per_scope": 1}, 409)
    assert admin.get("groups/g/")["members"] == ["a", "b"]
    admin.delete("groups/g/")
    assert admin.patch("requests/a/", {"resources": {"VCPU": 2}}, 409)["code"] == "request_placed"


def test_projects_are_apart(admin, tenant, account):
    other = account("other", projects={"lab": "member", "shop": "reader"})
    ours, theirs = tenant.request("web"), other.request("web", project="lab")
    tenant.get(f"requests/{theirs['id']}/", 404)
    tenant.request("x", project="lab", expect=400)
    other.delete(f"requests/{ours['id']}/", 403)
    assert theirs["id"] not in str(tenant.all("events/") + tenant.all("requests/"))
    assert admin.get("requests/web/", 409)["code"] == "ambiguous_name"
    assert admin.get("requests/web/?project=lab")["id"] == theirs["id"]


def test_a_finished_deploy_wakes_a_request_that_waited_for_the_cap(admin, place, schedule):
    admin.host("h")
    admin.aggregate("careful", ["h"], {"max_io_ops_per_host": 1})
    assert [place(name)["host"] for name in "ab"] == ["h", None]
    admin.report("a", "RUNNING")
    schedule()
    assert admin.get("requests/b/")["host"] == "h"
