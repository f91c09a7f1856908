from pathlib import Path

from pydantic import TypeAdapter

from scheduler import events


def test_the_manual_lists_every_event():
    assert events.markdown_table() in (Path(__file__).parents[2] / "docs/events.md").read_text()


def test_events_have_the_data_that_their_type_declares(admin, place, tenant):
    admin.host("a")
    admin.host("b")
    admin.report(place("r", by=tenant)["id"], "RUNNING")
    admin.post("requests/r/move/", {})
    tenant.post("leases/", {"resources": {"VCPU": 1}, "end": "2030-01-01T00:00:00Z"})
    for reader in (admin, tenant):
        emitted = reader.all("events/")
        assert {event["key"].partition("/")[0] for event in emitted} >= {"request", "move", "lease"}
        for event in emitted:
            declared = events.TYPES[event["key"].partition("/")[0], event["type"]].data
            assert TypeAdapter(declared).validate_python(event["data"]).keys() == event["data"].keys()


def test_the_schedulers_acts_are_in_the_audit_log(admin, place):
    admin.host("a", cpus=1)
    place("fits")
    place("gives-up", wait=False)
    entries = admin.all("audit/?actor=scheduler")
    assert [(each["verb"], each["object_name"], each["after"]) for each in entries] == [
        ("gave up on", "gives-up", {"status": "ERROR"}),
        ("placed", "fits", {"host": "a"}),
    ]


def test_a_study_belongs_to_the_user_and_not_to_the_name(admin, account):
    admin.host("a")
    first = account("ops", "operator")
    studies = [first.post("studies/losses/", {}, 202)["id"] for _ in range(2)]
    admin.patch("users/ops/", {"name": "renamed"})
    second = account("ops", "operator")
    assert second.call("DELETE", f"studies/{studies[0]}/").status_code == 403
    assert first.call("DELETE", f"studies/{studies[1]}/").status_code == 204
