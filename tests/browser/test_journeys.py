import re

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
LAPTOP = {"viewport": {"width": 1366, "height": 768}}


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).or_(
        scope.get_by_role("link", name=name, exact=True)
    ).first.click()


def fill_last_row(editor, *cells):
    for box, text in zip(editor.locator(".pair").last.locator("input").all(), cells, strict=False):
        box.fill(text)


def test_an_admin_builds_a_fleet_and_edits_it_with_the_impact_in_view(site, visit, check_access):
    page = visit("admin", "/hosts/")
    main, dialog = page.locator("main"), page.locator("#dialog")
    press(main, "New host")
    page.get_by_label("Name", exact=True).fill("node-1")
    page.get_by_label("Total").first.fill("lots")
    press(main, "Create")
    expect(page.locator("#id_inventory_error")).to_contain_text("VCPU")
    expect(page.get_by_label("Name", exact=True)).to_have_value("node-1")
    check_access(page)
    page.get_by_label("Total").first.fill("8")
    press(main, "Create")
    expect(page.locator("h1")).to_contain_text("node-1")

    page.goto("/aggregates/new/")
    page.get_by_label("Name", exact=True).fill("fast")
    fill_last_row(main, "disk", "ssd")
    press(main, "Add a row")
    fill_last_row(main, "cpu_allocation_ratio", "4")
    expect(main).to_contain_text("Replaces the hosts' own overcommit ratio")
    press(main, "Create")
    press(main, "Add hosts")
    page.get_by_label("Select node-1").check()
    press(main, "Add to this aggregate")
    expect(dialog).to_contain_text("VCPU capacity gained: 24")
    check_access(page)
    press(dialog, "Add to this aggregate")
    expect(page.locator(".toasts")).to_contain_text("Added 1 host.")

    site.api.request("db", 20, extra_specs={"disk": "ssd"})
    press(main, "Back to fast")
    expect(page.locator("#figures")).to_contain_text("20 / 32")
    press(main, "Edit metadata")
    editor = page.locator("#metadata-form")
    expect(editor.locator(".pair")).to_have_count(2)
    fill_last_row(editor, "disk", "hdd")
    press(editor, "Review the impact")
    expect(editor).to_contain_text("db (admin) on node-1")
    assert site.api.get("aggregates/fast/")["metadata"]["disk"] == "ssd"
    press(editor, "Save")
    expect(page.locator("#metadata")).to_contain_text("hdd")
    expect(page.locator("#aside")).to_contain_text("metadata.disk was ssd now hdd")

    press(page.locator("#results"), "node-1")
    press(main, "Disable")
    dialog.get_by_label("Reason").fill("new fans")
    page.keyboard.press("Enter")
    expect(main).to_contain_text("Reason: new fans")
    press(main, "Delete")
    expect(dialog).to_contain_text("still holds the claims of 1 consumer")


def test_a_tenant_asks_for_several_and_sees_why_one_waits(site, visit, check_access):
    site.api.host("hidden-host", 1, inventory={"CUSTOM_SEAT": 2})
    site.api.post("flavors/", {"name": "seat", "resources": {"CUSTOM_SEAT": 1}})
    site.api.patch("projects/shop/", {"quota": {"requests": 5}})
    page = visit("tenant", "/")
    main = page.locator("main")
    press(main, "New request")
    page.get_by_label("Flavor", exact=True).select_option("seat")
    expect(page.locator("#verdict")).to_contain_text("Fits now")
    page.get_by_label("How many").fill("6")
    expect(page.locator("#verdict")).to_contain_text("Over quota")
    page.get_by_label("How many").fill("3")
    page.get_by_label("Name", exact=True).fill("web")
    expect(page.locator("#verdict")).to_contain_text("Not all 3 fit now")
    expect(page.locator("#quota")).to_contain_text("2 left")
    check_access(page)
    press(main, "Request")

    expect(page.get_by_role("row", name="web-3")).to_contain_text("too little CUSTOM_SEAT")
    expect(page.get_by_role("row", name="web-1")).to_contain_text("Scheduled")
    assert "hidden-host" not in page.content()
    page.get_by_label("Select web-1").check()
    press(main, "Delete")
    press(page.locator("#dialog"), "Delete")
    expect(page.get_by_role("row", name="web-1")).to_contain_text("Deleting")
    site.api.report("web-1", "DELETED")
    expect(page.get_by_role("row", name="web-3")).to_contain_text("Scheduled")


def test_a_list_is_worked_by_keyboard_and_kept_in_the_url(site, visit):
    for name in ("keys-a", "keys-b", "other"):
        site.api.host(name)
    page = visit("admin", "/")
    page.keyboard.type("gh")
    expect(page.locator("h1")).to_have_text("Hosts")
    page.get_by_role("link", name="Name").click()
    page.get_by_role("link", name="Name").click()
    expect(page.locator("#connection")).to_have_text("Live")
    page.keyboard.type("/keys")
    expect(page).to_have_url(re.compile(r"\?(q=keys&sort=-name|sort=-name&q=keys)$"))
    expect(page.locator("tbody .name")).to_have_text(["keys-b", "keys-a"])
    expect(page.get_by_label("Search hosts")).to_be_focused()

    page.reload()
    expect(page.locator("tbody .name")).to_have_text(["keys-b", "keys-a"])
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        press(page, "CSV")
    text = download.value.path().read_text()
    assert ("keys-a" in text, "other" in text) == (True, False)


def test_the_heat_map_opens_a_host(site, visit):
    site.api.host("mapped")
    site.api.aggregate("first zone", ["mapped"], {"availability_zone": "a"})
    page = visit("admin", "/")
    page.locator("heat-map canvas").press("ArrowRight")
    expect(page.locator(".heat-tip")).to_have_text("mapped: 0% used")
    page.locator("heat-map canvas").click(position={"x": 8, "y": 32})
    expect(page.locator("h1")).to_contain_text("mapped")


def test_a_phone_has_a_menu_and_no_sideways_scroll(site, visit):
    host = site.api.host("a-host-with-a-long-name.rack-12.row-4.east.example.org")
    page = visit("admin", "/", **PHONE)
    press(page, "Menu")
    press(page.locator("#sidebar"), "Requests")
    expect(page.locator("h1")).to_have_text("Requests")
    for path in ("/", "/hosts/", f"/hosts/{host['id']}/", "/hosts/new/", "/requests/new/"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit("tenant", "/", color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "dark")
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-bs-theme", "light")


def test_choosing_a_custom_size_shows_its_amounts(site, visit):
    site.api.post("flavors/", {"name": "ready-made", "resources": {"VCPU": 1}})
    page = visit("tenant", "/requests/new/?flavor=ready-made")
    amounts = page.get_by_role("group", name="Custom size")
    expect(amounts).to_be_hidden()
    page.get_by_label("Flavor", exact=True).select_option(label="Custom size")
    expect(amounts).to_be_in_viewport()


def test_an_admins_navigation_fits_a_laptop_whichever_section_is_open(visit):
    page = visit("admin", "/usage/", **LAPTOP)
    for heading in page.locator("#sidebar details:not([open]) summary").all_inner_texts():
        page.locator("#sidebar summary", has_text=heading).click()
        assert page.evaluate("sidebar.scrollHeight") <= 768, heading


def test_a_long_size_and_reason_fit_a_laptops_list_of_requests(site, visit):
    site.api.host("too-small")
    site.api.request("oversized", resources={"VCPU": 2400, "MEMORY_MB": 196608, "DISK_GB": 1600, "PGPU": 4})
    page = visit("admin", "/requests/?q=oversized", **LAPTOP)
    expect(page.get_by_role("cell", name="No host fits")).to_be_in_viewport(ratio=0.99)
