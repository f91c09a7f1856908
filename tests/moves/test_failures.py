"""Faults that users of other schedulers have met in moves."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection
from django.utils.module_loading import import_string

from tests.clients import Api
from tests.moves.calls import cpus, used

pytestmark = pytest.mark.both_databases
GB = 1024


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


def test_of_anti_affine_vms_that_move_at_once_one_gets_the_only_host(transactional_db, admin, running):
    names = [f"vm{number}" for number in range(6)]
    admin.post("groups/", {"name": "apart", "policy": "anti-affinity"})
    for name in names:
        admin.host(f"under-{name}", 1)
        running(name, group="apart")
    admin.host("roomy", 64)
    together = threading.Barrier(len(names))

    def move(name):
        together.wait()
        with closing(connection):
            return Api.in_process(admin.token).call("POST", f"requests/{name}/move/", {})

    with ThreadPoolExecutor(len(names)) as pool:
        replies = list(pool.map(move, names))
    assert sorted(reply.status_code for reply in replies) == [201, 409, 409, 409, 409, 409]
    assert all("group apart" in reply.json()["detail"] for reply in replies if reply.status_code == 409)
    assert cpus(admin)["roomy"] == 1
