"""What each form needs in order to be saved. test_submissions.py finds the forms itself, through the access table.

A form is named by its line there, and a bulk action by "line label" or by its label alone.
One that saves with a fresh name needs no entry.
"""

from datetime import UTC, datetime, timedelta

from django.core.files.uploadedfile import SimpleUploadedFile

from scheduler import tasks
from scheduler.actions.accounting import ledger, reviews
from scheduler.actors import SCHEDULER
from scheduler.models import Move, Plan, PlanHost
from tests.access.world import AGENT_CREDENTIAL, PASSWORD
from tests.clients import PUBLIC_KEY, Api

SOON = (datetime.now(UTC) + timedelta(hours=5)).strftime("%Y-%m-%dT%H:%M:%S")
NODES = b'[{"uuid": "11111111-1111-4111-8111-111111111111", "name": "n", "provision_state": "available", "resource_class": "gold"}]'  # noqa: E501
FOREIGN = "22222222-0000-4000-8000-000000000000"

TYPED = {
    "/networks/new/": {"cidr": "10.9.0.0/24"},
    "/pci-aliases/new/": {"vendor_id": "10de", "product_id": "20b5"},
    "/pools/new/": {"capacity_gb": "10", "aggregate": "zzfleet-aggregate"},
    "/volumes/{volume}/attach/": {"request": "zzshop-request"},
    "/password/": {"current": PASSWORD, "new": "another-password", "again": "another-password"},
    "/import/": {"kind": "hosts", "file": SimpleUploadedFile("hosts.csv", b"name,vcpus\nnew,4\n"), "confirm": ""},
    "/machines/import/": {"file": SimpleUploadedFile("nodes.json", NODES)},
    "/requests/new/": {"name": ""},
    "/requests/{request}/report/": {"status": "STOPPED"},
    "/requests/{request}/resize/": {"flavor": "", "resources": {"VCPU": "2"}},
    "/requests/{request}/evacuate/": {"evacuate": "on"},
    "/hosts/{host}/evacuate/": {"is_off": "on"},
    "/hosts/{host}/disable/": {"disabled_reason": "fans"},
    "/hosts/{dead_host}/fencing/": {"password": "secret"},
    "/leases/new/": {"name": "", "end": SOON},
    "/aggregates/{aggregate}/metadata/": {"metadata": {"availability_zone": "east", "disk": "ssd"}},
    "/aggregates/{aggregate}/paste/": {"add": "zzfleet-3"},
    "/plans/drain/": {"hosts": "zzfleet-1"},
    "/plans/maintenance/": {"hosts": "zzfleet-1"},
    "/plans/make-room/": {"request": "zzshop-waiting"},
    "/studies/what-if/": {"remove_hosts": "zzfleet-1"},
    "/flavors/new/": {"resources": {"VCPU": "1"}},
    "/projects/{project}/members/new/": {"user": "zzother-member"},
    "/projects/{project}/quota/": {"quota": {"requests": "70"}},
    "/notices/choices/": {"chat_topics": ["placed"]},
    "/webhooks/new/": {"url": "https://hooks.invalid/"},
    "/webhooks/{webhook}/replay/": {"after": "1"},
    "/usage/prices/": {"prices": {"VCPU": "0.5"}},
    "/ssh-keys/new/": {"public_key": PUBLIC_KEY},
    "Disable": {"disabled_reason": "fans"},
    "Add to aggregate": {"aggregate": "a-spare"},
    "Remove from aggregate": {"aggregate": "a-spare"},
    "Remove from a project": {"project": "zzshop"},
}
"""Values for the form's fields."""


def _spare(kind, placeholder, **fields):
    return lambda admin, ids: {placeholder: admin.post(f"{kind}/", {"name": "a-spare", **fields})["id"]}


def _calls(*lines):
    def prepare(admin, ids):
        for method, path, body in lines:
            response = admin.call(method, path.format(**ids), body)
            assert response.status_code < 300, response.content

    return prepare


def _guest_of_an_agent(status):
    def prepare(admin, ids):
        agent, actions = Api.in_process(AGENT_CREDENTIAL), ["start", "stop", "reboot", "migrate"]
        ability = {"driver": "none", "actions": actions, "features": ["rebuild"]}
        report = {"inventory": {"DISK_GB": {"total": 100}}, "abilities": {"vm": ability}}
        agent.checked("PUT", "agent/host/", report, 200, None)
        guest = admin.request("guest", resources={"DISK_GB": 1})
        tasks.schedule_pending()
        for each in dict.fromkeys(["DEPLOYING", "RUNNING", status]):
            agent.report(guest["id"], each)
        return {"request": guest["id"]}

    return prepare


def _agent_has(**holdings):
    Api.in_process(AGENT_CREDENTIAL).post("agent/sync/", holdings | {"last_seen": {"revision": 0}}, 200)


def _foreign_guest(left_alone=False):
    def prepare(admin, ids):
        guest = {"id": FOREIGN, "attempt": 1, "name": "legacy", "kind": "vm", "state": "running", "foreign": {}}
        _agent_has(foreign=[guest | {"resources": {"DISK_GB": 1}}])
        admin.patch(f"hosts/{ids['managed_host']}/unknown-guests/{FOREIGN}/", {"left_alone": left_alone})
        return {"unknown_guest": FOREIGN}

    return prepare


def _guest_on_another_host(admin, ids):
    _agent_has(guests=[{"id": ids["waiting"], "attempt": 1, "state": "running", "resources": {"DISK_GB": 1}}])


def _open_review(admin, ids):
    with ledger.write(SCHEDULER) as tx:
        reviews.open_review(tx, "clock", "The clock jumped.")


def _move_between_silent_hosts(admin, ids):
    Move.objects.filter(id=ids["move"]).update(by_agents=True)


def _handed_over(admin, ids):
    PlanHost.objects.filter(plan_id=ids["maintenance"]).update(status="HANDED_OVER")


def _plan(*steps):
    def prepare(admin, ids):
        plan = admin.post("plans/", {"kind": "drain", "hosts": ["zzfleet-1"]})
        Plan.objects.filter(id=plan["id"]).update(status="READY")
        for step in steps:
            admin.post(f"plans/{plan['id']}/{step}/", {"partial": True} if step == "apply" else {}, 200)
        return {"plan": plan["id"]}

    return prepare


_DISABLED_HOST = _calls(("PATCH", "hosts/{host}/", {"enabled": False}))
_SPARE_HOST = _spare("hosts", "host", inventory={"VCPU": 1})
_SPARE_POOL = _spare("pools", "pool", capacity_gb=1, aggregate="zzfleet-aggregate")

PREPARED = {
    "/hosts/{host}/enable/": _DISABLED_HOST,
    "/hosts/ Enable": _DISABLED_HOST,
    "Add to aggregate": _spare("aggregates", "aggregate"),
    "Remove from aggregate": _spare("aggregates", "aggregate", hosts=["zzfleet-1"]),
    "Remove from this aggregate": _spare("aggregates", "aggregate", hosts=["zzfleet-1"]),
    "/flavors/{flavor}/ Delete": _SPARE_HOST,
    "/hosts/{host}/delete/": _SPARE_HOST,
    "/aggregates/{aggregate}/delete/": _spare("aggregates", "aggregate"),
    "/aggregates/ Delete": _spare("aggregates", "aggregate"),
    "/images/{image}/delete/": _spare("images", "image"),
    "/images/ Delete": _spare("images", "image"),
    "/projects/{project}/delete/": _spare("projects", "project"),
    "/projects/ Delete": _spare("projects", "project"),
    "/pools/{pool}/delete/": _SPARE_POOL,
    "/pools/ Delete": _SPARE_POOL,
    "/volumes/{volume}/detach/": _calls(("PATCH", "volumes/{volume}/", {"request": "zzshop-request"})),
    "/users/ Activate": _calls(("PATCH", "users/{user}/", {"active": False})),
    "/machines/ End maintenance": _calls(("POST", "machines/{machine}/maintenance/", {})),
    "/machines/{machine}/report/": _calls(("POST", "machines/{machine}/clean/", None)),
    "/requests/{request}/start/": _guest_of_an_agent("STOPPED"),
    "/requests/{request}/stop/": _guest_of_an_agent("RUNNING"),
    "/requests/{request}/reboot/": _guest_of_an_agent("RUNNING"),
    "/requests/{request}/rebuild/": _guest_of_an_agent("RUNNING"),
    "/hosts/{managed_host}/unknown-guests/adopt/": _foreign_guest(),
    "/hosts/{managed_host}/unknown-guests/{unknown_guest}/leave/": _foreign_guest(),
    "/hosts/{managed_host}/unknown-guests/{unknown_guest}/offer/": _foreign_guest(left_alone=True),
    "/review/reattach/": _guest_on_another_host,
    "/review/finish/": _open_review,
    "/moves/{move}/abandon/": _move_between_silent_hosts,
    "/plans/{plan}/apply/": _plan(),
    "/plans/{maintenance}/hosts/{host}/done/": _handed_over,
    "/plans/{plan}/replan/": _plan(),
    "/plans/{plan}/pause/": _plan("apply"),
    "/plans/{plan}/resume/": _plan("apply", "pause"),
}
"""Run before the page is opened, with the admin's client and the world's ids. It may return other ids to use."""
