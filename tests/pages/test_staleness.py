"""A form saves only what was reviewed, on the state that it showed, and says what changed."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from portal.pages.catalog import flavors
from portal.pages.kit import reviews


@pytest.fixture
def small(admin):
    admin.post("flavors/", {"name": "large", "resources": {"VCPU": 4}})
    return admin.post("flavors/", {"name": "small", "resources": {"VCPU": 1}})


def test_a_stale_form_keeps_what_was_typed_and_tells_what_is_stored(admin, as_admin, small):
    form = as_admin.get(f"/flavors/{small['id']}/edit/")
    admin.patch("flavors/small/", {"resources": {"VCPU": 2}})
    refused = form.submit(name="tiny")
    assert refused.error("resources") == "Changed meanwhile to: VCPU 2"
    assert (refused.saved, refused.values["name"], admin.get("flavors/small/")["name"]) == (False, ["tiny"], "small")


def test_a_change_just_before_the_write_is_seen_too(admin, as_admin, small, monkeypatch):
    form, commit = as_admin.get(f"/flavors/{small['id']}/edit/"), reviews.Change.commit

    def overtaken(change, seal):
        admin.patch("flavors/small/", {"resources": {"VCPU": 2}})
        return commit(change, seal)

    monkeypatch.setattr(reviews.Change, "commit", overtaken)
    assert "changed by someone else" in form.submit(resources={"VCPU": "3"}).text
    assert admin.get("flavors/small/")["resources"] == {"VCPU": 2}


def test_a_change_to_what_the_form_does_not_show_leaves_it_valid(admin, as_admin, place):
    form = as_admin.get(f"/hosts/{admin.host('h')['id']}/edit/")
    place("vm")
    admin.patch("hosts/h/", {"enabled": False})
    assert form.submit(name="renamed").saved
    assert not admin.get("hosts/renamed/")["enabled"]


def test_the_size_of_a_request_that_was_placed_meanwhile_is_not_said_to_be_saved(
    admin, as_admin, place, schedule, small
):
    form = as_admin.get(f"/requests/{place('vm', flavor='large')['id']}/edit/")
    admin.host("h")
    schedule()
    refused = form.submit(name="renamed", flavor="small")
    assert "can no longer be set. Nothing was saved." in refused.text
    assert (refused.values["name"], admin.get("requests/vm/")["flavor"]) == (["renamed"], "large")


def test_a_confirmation_whose_question_has_changed_asks_again(admin, as_admin, place, schedule):
    form = as_admin.get(f"/requests/{place('vm')['id']}/delete/")
    assert "It holds nothing" in form.text
    admin.host("h")
    schedule()
    asked = form.submit()
    assert "nothing was done" in asked.text
    assert "its disk are destroyed" in asked.text
    assert admin.get("requests/vm/")["status"] == "SCHEDULED_DEPLOY"


def test_save_shows_an_impact_that_has_changed_since_the_review(admin, as_admin, place):
    admin.host("h", 8)
    aggregate = admin.aggregate("a", ["h"], {"cpu_allocation_ratio": "4"})
    review = as_admin.get(f"/aggregates/{aggregate['id']}/metadata/").submit(metadata={"cpu_allocation_ratio": "2"})
    assert "Over capacity" not in review.text
    place("large", 20)
    second = review.submit()
    assert reviews.REVIEW_IS_NEW in second.text
    assert "Over capacity afterwards: h" in second.text
    assert admin.get("aggregates/a/")["metadata"] == {"cpu_allocation_ratio": "4"}
    assert second.submit().saved


def test_a_warning_stops_a_save_only_when_it_has_something_to_say(admin, as_admin, small, monkeypatch):
    def warning(tx):
        return "That is a lot." if flavors.flavors.find(tx.actor, "small").resources["VCPU"] > 64 else ""

    monkeypatch.setitem(vars(flavors.editor), "warning", warning)
    url = f"/flavors/{small['id']}/edit/"
    assert as_admin.get(url).submit(resources={"VCPU": "2"}).saved
    warned = as_admin.get(url).submit(resources={"VCPU": "99"})
    assert ("That is a lot." in warned.text, admin.get("flavors/small/")["resources"]) == (True, {"VCPU": 2})
    assert warned.submit().saved


def test_an_import_is_bound_to_the_file_that_was_previewed(admin, as_admin):
    def send(cpus, **more):
        rows = "".join(f"h{number},{cpus if number == 300 else 1}\n" for number in range(301))
        file = SimpleUploadedFile("hosts.csv", f"name,vcpus\n{rows}".encode())
        return as_admin.post("/import/", {"kind": "hosts", "file": file, **more}, **{"HX-Request": "true"})

    seal = send(1).html.partition('name="confirm" value="')[2].partition('"')[0]
    assert "nothing was imported" in send(2, confirm=seal).text
    assert admin.all("hosts/") == []


def test_a_bulk_action_counts_what_changed(admin, as_admin):
    ids = [admin.host(name)["id"] for name in "abc"]
    admin.aggregate("rack", ["a"], {})

    def remove():
        form = as_admin.post("/hosts/", {"bulk": "Remove from aggregate", "picked": ids})
        return form.submit(aggregate="rack").submit().text

    assert "Removed 1 host. 2 hosts needed no change." in remove()
    assert "Nothing changed: 3 hosts needed no change." in remove()


def test_pasted_hosts_are_counted_once_and_only_if_new(admin, as_admin):
    admin.host("a")
    twice = f"a, b, {admin.host('b')['id']}"
    form = as_admin.get(f"/aggregates/{admin.aggregate('rack', ['a'], {})['id']}/paste/")
    assert "Added 1 host. 1 host needed no change." in form.submit(add=twice).submit().text


def test_an_edit_that_changes_nothing_says_so(as_admin, small):
    assert "Nothing changed" in as_admin.get(f"/flavors/{small['id']}/edit/").submit().text


@pytest.mark.parametrize(
    ("url", "label", "field"),
    [("/hosts/", "Disable", "disabled_reason"), ("/machines/", "Start maintenance", "reason")],
)
def test_disabling_in_bulk_keeps_an_earlier_reason(admin, as_admin, url, label, field):
    ids = [admin.host(name, kind="baremetal")["id"] for name in "ab"]
    admin.patch("hosts/a/", {"enabled": False, "disabled_reason": "bad disk"})
    assert "needed no change" in as_admin.post(url, {"bulk": label, "picked": ids}).submit(**{field: "firmware"}).text
    assert [host["disabled_reason"] for host in admin.all("hosts/")] == ["bad disk", "firmware"]


def test_disabling_one_host_tells_of_a_reason_given_meanwhile(admin, as_admin):
    form = as_admin.get(f"/hosts/{admin.host('h')['id']}/disable/")
    admin.patch("hosts/h/", {"enabled": False, "disabled_reason": "bad disk"})
    assert "was disabled (bad disk)" in form.submit(disabled_reason="fans").text
    assert admin.get("hosts/h/")["disabled_reason"] == "bad disk"


def test_a_host_disabled_in_bulk_stays_so_when_its_drain_is_cancelled(admin, as_admin, place):
    host = admin.host("a")
    place("vm")
    admin.host("b")
    plan = admin.post("plans/", {"hosts": ["a"]})
    admin.post(f"plans/{plan['id']}/apply/", {}, 200)
    as_admin.post("/hosts/", {"bulk": "Disable", "picked": [host["id"]]}).submit(disabled_reason="fans")
    admin.post(f"plans/{plan['id']}/cancel/", {}, 200)
    assert admin.get("hosts/a/")["disabled_reason"] == "fans"
