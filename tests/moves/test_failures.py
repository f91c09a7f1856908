"""Faults that users of other schedulers have met in moves."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils.module_loading import import_string

from tests.moves.calls import cpus, used
from tests.parts import eventually

GB = 1024


@pytest.mark.both_databases
def test_a_resize_in_place_holds_the_larger_of_old_and_new(admin, place, schedule):
    admin.host("only", 4, inventory={"DISK_GB": 100})
    admin.post("flavors/", {"name": "two", "resources": {"VCPU": 2, "DISK_GB": 80}})
    admin.post("flavors/", {"name": "three", "resources": {"VCPU": 3, "DISK_GB": 80}})
    place("vm", flavor="two")
    admin.report("vm", "RUNNING")

    move = admin.post("requests/vm/move/", {"flavor": "three"})
    schedule()
    assert (move["source"], move["destination"], move["status"]) == ("only", "only", "MOVING")
    assert used(admin, "only") == {"VCPU": 3, "DISK_GB": 80}
    claims = admin.get("requests/vm/")["claims"]
    assert {claim["resource_class"]: claim["amount"] for claim in claims} == {"VCPU": 3, "DISK_GB": 80}

    assert admin.post(f"moves/{move['id']}/revert/", expect=200)["status"] == "REVERTED"
    schedule()
    assert used(admin, "only") == {"VCPU": 2, "DISK_GB": 80}
    assert admin.get("requests/vm/")["flavor"] == "two"


@pytest.mark.parametrize(("ending", "keeper", "freed"), [("confirm", "new", "old"), ("revert", "old", "new")])
@pytest.mark.both_databases
def test_both_hosts_stay_claimed_through_every_periodic_task(admin, place, schedule, settings, ending, keeper, freed):
    admin.host("old", memory_mb=16 * GB)
    place("vm", resources={"MEMORY_MB": 12 * GB})
    admin.report("vm", "RUNNING")
    admin.host("new", memory_mb=16 * GB)
    move = admin.post("requests/vm/move/", {"host": "new"})

    settings.DEPLOY_TIMEOUT_SECONDS = 0
    for entry in settings.CELERY_BEAT_SCHEDULE.values():
        import_string(entry["task"])()
    refused = place("other", resources={"MEMORY_MB": 8 * GB}, candidate_hosts=["new"], wait=False)
    assert (refused["status"], "too little memory" in refused["reason"]) == ("ERROR", True)
    assert used(admin, "old") == used(admin, "new") == {"MEMORY_MB": 12 * GB}

    admin.post(f"moves/{move['id']}/{ending}/", expect=200)
    assert (used(admin, keeper), used(admin, freed)) == ({"MEMORY_MB": 12 * GB}, {})
    assert admin.get("requests/vm/")["host"] == keeper
    assert place("next", resources={"MEMORY_MB": 8 * GB})["host"] == freed


@pytest.mark.both_databases
def test_after_two_evacuations_each_vm_counts_once_and_the_host_can_go(admin, place, schedule):
    admin.host("dead")
    for name in ("a", "b"):
        place(name)
        admin.report(name, "RUNNING")
    admin.host("spare")
    moves = [admin.post(f"requests/{name}/move/", {"evacuate": True}) for name in ("a", "b")]
    assert admin.delete("hosts/dead/", 409)["code"] == "provider_in_use"

    for move in moves:
        admin.post(f"moves/{move['id']}/confirm/", expect=200)
    admin.delete("hosts/dead/")
    schedule()
    assert used(admin, "spare") == {"VCPU": 2}
    assert admin.get("projects/admin/")["used"] == {"requests": 2, "VCPU": 2}
    assert [move["source"] for move in admin.all("moves/")] == ["dead", "dead"]


@pytest.mark.parametrize("kind", ["embedded", "production"])
def test_of_anti_affine_vms_that_move_at_once_one_gets_the_only_host(request, kind):
    site = request.getfixturevalue(kind)
    site.serve() if kind == "embedded" else site.serve_apart(web=2, workers=1)
    api, names = site.api, [f"vm{number}" for number in range(6)]
    api.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    for name in names:
        api.host(f"under-{name}", 1)
        api.request(name, group="apart")
    eventually(lambda: len(api.all("requests/?status=SCHEDULED_DEPLOY")) == len(names))
    api.host("roomy", 64)

    with ThreadPoolExecutor(len(names)) as pool:
        replies = list(pool.map(lambda name: site.client(site.token).call("POST", f"requests/{name}/move/", {}), names))
    assert sorted(reply.status_code for reply in replies) == [201, 409, 409, 409, 409, 409]
    assert all("group apart" in reply.json()["detail"] for reply in replies if reply.status_code == 409)
    assert cpus(api)["roomy"] == 1
