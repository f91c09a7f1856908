"""What only a browser shows of forms and lists: double clicks, reloads, files on disk and scripts."""

import os

from playwright.sync_api import expect

from tests.browser.test_journeys import PHONE, fill_last_row, press


def button(page, name):
    return page.locator("main").get_by_role("button", name=name, exact=True)


def test_a_double_click_makes_one_request_one_flavor_and_one_import(site, visit):
    page = visit("admin", "/flavors/new/")
    page.get_by_label("Name", exact=True).fill("twice")
    page.get_by_label("Amount").first.fill("1")
    button(page, "Create").dblclick()
    expect(page.locator(".toast-line")).to_have_text(["Created twice."])

    page.goto("/requests/new/")
    button(page, "Request").dblclick()
    expect(page.locator(".toast-line")).to_contain_text(["Requested twice-"])
    assert len(site.api.all("requests/?q=twice")) == 1

    page.goto("/import/?kind=hosts")
    page.set_input_files(
        "[name=file]", {"name": "hosts.csv", "mimeType": "text/csv", "buffer": b"name,vcpus\ntwice,1\n"}
    )
    button(page, "Import 1 row").dblclick()
    expect(page.locator(".toast-line")).to_have_text(["Hosts: 1 created, 0 updated, 0 unchanged."])


def test_sendings_that_race_at_the_server_all_get_the_first_result(site, visit):
    page = visit("admin", "/requests/new/")
    page.get_by_label("Name", exact=True).fill("raced")
    page.get_by_label("Flavor").select_option("")
    page.get_by_label("Amount").first.fill("1")
    send_six = """form => Promise.all([1, 2, 3, 4, 5, 6].map(
        () => fetch(location.href, { method: "POST", body: new FormData(form) }).then((answer) => answer.url)
    ))"""
    ended_at = page.locator("#form").evaluate(send_six)
    assert set(ended_at) == {f"{site.url}/requests/{site.api.get('requests/raced/')['id']}/"}


def test_a_token_survives_a_double_click_and_a_reload_makes_no_other(site, visit):
    page = visit("admin", "/tokens/new/")
    page.get_by_label("Name", exact=True).fill("once")
    button(page, "Create").dblclick(delay=20)
    secret = page.locator("#secret").input_value()
    page.reload()
    expect(page.locator(".toasts")).to_contain_text("Its secret was shown once")
    assert secret not in page.content()
    assert len(site.api.all("tokens/?name=once")) == 1


def test_a_button_that_reads_review_never_saves(site, visit):
    aggregate = site.api.aggregate("reviewed", [], {"disk": "ssd"})
    page = visit("admin", f"/aggregates/{aggregate['id']}/")
    press(page.locator("main"), "Edit metadata")
    editor = page.locator("#metadata-form")
    expect(editor.locator(".pair")).to_have_count(1)
    fill_last_row(editor, "disk", "hdd")
    press(editor, "Review the impact")
    expect(editor.locator(".review")).to_be_visible()
    editor.get_by_label("Value").press("x")
    editor.get_by_label("Value").press("Backspace")
    press(editor, "Review the impact")
    expect(editor.locator(".review")).to_be_visible()
    # The second half of a double click, come down on the button that has just appeared.
    editor.get_by_role("button", name="Save").dispatch_event("click", {"detail": 2})
    expect(editor.locator("form.htmx-request")).to_have_count(0)
    assert site.api.get("aggregates/reviewed/")["metadata"] == {"disk": "ssd"}
    press(editor, "Save")
    expect(page.locator("#metadata")).to_contain_text("hdd")


def test_a_file_that_changed_on_disk_is_asked_for_again(visit, tmp_path):
    file = tmp_path / "hosts.csv"
    file.write_text("name,vcpus\nfixed,lots\n")
    os.utime(file, (0, 1_000_000_000))
    page = visit("admin", "/import/?kind=hosts")
    page.set_input_files("[name=file]", file)
    expect(page.locator("#outcome")).to_contain_text("is not a number")
    file.write_text("name,vcpus\nfixed,8\n")
    button(page, "Preview").click()
    expect(page.locator("main [data-failure]")).to_have_text(
        "hosts.csv has changed since you chose it. Choose it again."
    )
    page.set_input_files("[name=file]", file)
    expect(page.locator("#outcome")).to_contain_text("1 to create")
    expect(page.locator("main [data-failure]")).to_be_empty()


def test_a_refused_upload_keeps_its_file(visit):
    page = visit("admin", "/machines/import/")
    page.set_input_files("[name=file]", {"name": "nodes.json", "mimeType": "application/json", "buffer": b"{"})
    button(page, "Import").click()
    expect(page.locator("#form .alert-danger, #id_file_error")).to_be_visible()
    assert page.locator("[name=file]").input_value().endswith("nodes.json")


def test_ticks_outlast_a_search(site, visit):
    for name in ("tick-a", "tick-b", "tick-c"):
        site.api.host(name)
    page = visit("admin", "/hosts/")
    search = page.get_by_label("Search hosts")
    page.get_by_label("Select tick-a").check()
    search.fill("tick")
    page.wait_for_url("**q=tick")
    expect(page.get_by_label("Select tick-a")).to_be_checked()
    search.fill("tick-b")
    expect(page.locator(".list-bulk")).to_contain_text("Untick the 1 not shown")
    page.get_by_label("Select tick-b").check()
    button(page, "Disable").click()
    page.get_by_label("Reason").fill("ticked")
    press(page.locator("#dialog"), "Disable")
    expect(page.locator(".toasts")).to_contain_text("Disabled 2 hosts.")
    assert [host["name"] for host in site.api.all("hosts/?enabled=false")] == ["tick-a", "tick-b"]


def test_the_request_form_follows_its_project_and_kind(site, visit):
    site.api.post("groups/", {"name": "of-shop", "project": "shop", "policy": "affinity"})
    site.api.post("flavors/", {"name": "virtual", "resources": {"VCPU": 1, "MEMORY_MB": 1}})
    site.api.post("hosts/", {"name": "metal", "kind": "baremetal", "inventory": {"CUSTOM_GOLD": 1}})
    page = visit("admin", "/requests/new/")
    page.get_by_label("Name", exact=True).fill("kept")
    expect(page.locator("#id_group option")).to_have_text(["None"])
    page.get_by_label("Project").select_option("shop")
    expect(page.locator("#id_group option")).to_have_text(["None", "of-shop (affinity)"])
    expect(page.get_by_label("Name", exact=True)).to_have_value("kept")
    page.get_by_label("Kind").select_option("baremetal")
    expect(page.locator("#verdict")).to_contain_text("would go to metal")
    page.get_by_label("Kind").select_option("vm")
    expect(page.get_by_label("Flavor")).to_have_value("virtual")


def test_the_host_form_shows_its_values_whole_on_a_phone(site, visit):
    host = site.api.host("phone", 128, 2_097_152, inventory={"CUSTOM_BAREMETAL_GOLD": 1})
    page = visit("admin", f"/hosts/{host['id']}/edit/", **PHONE)
    cut_off = "boxes => boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.value)"
    assert page.locator(".pair input").evaluate_all(cut_off) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_flavor_for_machines_switches_the_kind_and_a_vm_switches_it_back(site, visit):
    site.api.post("hosts/", {"name": "whole", "kind": "baremetal", "inventory": {"CUSTOM_TIN": 1}})
    site.api.post("flavors/", {"name": "tin", "resources": {"CUSTOM_TIN": 1}})
    page = visit("admin", "/requests/new/")
    kind, flavor = page.get_by_label("Kind"), page.get_by_label("Flavor")
    flavor.select_option("tin")
    expect(kind).to_have_value("baremetal")
    expect(page.locator("#verdict")).to_contain_text("It would go to whole")
    kind.select_option("vm")
    expect(flavor).not_to_have_value("tin")
