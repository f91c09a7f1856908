import re

from playwright.sync_api import expect

from tests.browser.conftest import PASSWORD
from tests.parts import eventually, stop


def mark(page):
    """Returns a check that the page has not been loaded again since."""
    page.evaluate("window.sameDocument = true")
    return lambda: page.evaluate("window.sameDocument === true")


def test_one_browser_sees_what_another_does(site, visit):
    site.api.host("berth", inventory={"CUSTOM_BERTH": 1}, enabled=False)
    site.api.post("flavors/", {"name": "berth", "resources": {"CUSTOM_BERTH": 1}})
    queue, tenant = visit("admin", "/requests/"), visit("tenant", "/requests/new/?flavor=berth")
    queue_kept = mark(queue)
    tenant.get_by_label("Name", exact=True).fill("watched")
    tenant.keyboard.press("Enter")
    expect(tenant.locator("h1")).to_contain_text("Waiting")
    expect(queue.get_by_role("row", name="watched")).to_contain_text("Waiting")
    tenant_kept = mark(tenant)

    admin = visit("admin", "/open/host/?name=berth")
    admin.get_by_role("button", name="Enable").click()
    admin.locator("#dialog").get_by_role("button", name="Enable").click()
    expect(tenant.locator("h1")).to_contain_text("Scheduled")
    expect(queue.get_by_role("row", name="watched").get_by_role("link", name="berth")).to_be_visible()
    assert queue_kept()
    assert tenant_kept()


def test_a_page_says_when_it_is_offline_and_then_catches_up(site, visit):
    page = visit("admin", "/images/")
    kept = mark(page)
    page.context.set_offline(True)
    expect(page.locator("#connection")).to_have_text("Offline")
    expect(page.locator("#offline")).to_be_visible()
    site.api.post("images/", {"name": "made-while-away"})
    expect(page.locator("main")).not_to_contain_text("made-while-away")

    page.context.set_offline(False)
    expect(page.locator("main")).to_contain_text("made-while-away")
    expect(page.locator("#offline")).to_be_hidden()
    assert kept()


def test_a_connection_that_dies_in_silence_is_noticed(site, visit):
    page, lines = visit("admin"), []
    # The first socket leads nowhere, and never closes.
    page.route_web_socket(re.compile("/ws/"), lambda line: line.connect_to_server() if lines else lines.append(line))
    page.clock.install()
    page.goto("/projects/")
    expect(page.locator("#connection")).to_have_text("Live")
    site.api.post("projects/", {"name": "unheard-of"})
    page.clock.run_for(31_000)
    expect(page.locator("main")).to_contain_text("unheard-of")


def test_deleting_an_object_from_its_own_page_leads_to_the_list(site, visit):
    page = visit("admin", f"/hosts/{site.api.host('doomed')['id']}/")
    page.get_by_role("button", name="Delete").click()
    page.locator("#dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".toasts")).to_contain_text("Deleted doomed.")
    expect(page.locator("h1")).to_have_text("Hosts")


def test_a_page_reconnects_after_the_server_restarts(site, visit):
    page = visit("admin", "/flavors/")
    kept = mark(page)
    stop(site.processes[-1])
    expect(page.locator("#connection")).to_have_text("Offline")
    site.serve()
    site.api.post("flavors/", {"name": "after-restart", "resources": {"VCPU": 1}})
    expect(page.locator("main")).to_contain_text("after-restart")
    assert kept()


def test_a_burst_is_coalesced_and_leaves_a_form_and_ticks_alone(site, visit):
    site.api.host("big", inventory={"CUSTOM_SLOT": 1000})
    aggregate = site.api.aggregate("busy", ["big"], {"rack": "1"})
    page = visit("admin", f"/aggregates/{aggregate['id']}/")
    page.get_by_label("Select big").check()
    page.get_by_role("button", name="Edit metadata").click()
    value = page.locator("#metadata-form").get_by_label("Value")
    value.fill("half-typ")
    refreshes = []
    page.on("request", lambda sent: refreshes.append(sent.url))

    site.api.post("requests/bulk/", {"requests": [{"resources": {"CUSTOM_SLOT": 1}}] * 1000})
    expect(page.locator("#figures")).to_contain_text("1,000 / 1,000")
    page.keyboard.type("ed")
    expect(value).to_have_value("half-typed")
    expect(page.get_by_label("Select big")).to_be_checked()
    expect(page.locator(".list-bulk")).to_contain_text("1 selected")
    # 2,000 events, in five writes.
    assert len([url for url in refreshes if "/static/" not in url]) <= 10


def test_a_ticked_row_keeps_its_tick_when_rows_arrive_above_it(site, visit):
    site.api.request("tick-old")
    page = visit("admin", "/requests/?q=tick-")
    page.get_by_label("Select tick-old").check()
    new = site.api.request("tick-new")
    expect(page.get_by_label("Select tick-new")).not_to_be_checked()
    expect(page.get_by_label("Select tick-old")).to_be_checked()
    expect(page.get_by_label("Select tick-new")).to_have_value(new["id"])


def test_the_dashboard_follows_the_fleet(site, visit):
    site.api.host("first")
    page = visit("admin", "/")
    site.api.host("newcomer")
    eventually(lambda: "newcomer" in page.locator("heat-map").get_attribute("data-values"))
    expect(page.locator("heat-map canvas")).to_be_visible()
    expect(page.locator("time-chart canvas")).to_have_count(3)


def test_new_access_spares_a_form_and_revoked_access_leads_to_the_login(site, visit):
    site.api.post("users/", {"name": "leaver", "password": PASSWORD, "projects": {"shop": "member"}})
    page = visit("leaver", "/groups/new/")
    page.get_by_label("Name", exact=True).fill("half-typed")
    with page.expect_websocket():
        site.api.patch("users/leaver/", {"projects": {"admin": "reader"}})
    expect(page.get_by_label("Name", exact=True)).to_have_value("half-typed")

    site.api.patch("users/leaver/", {"active": False})
    expect(page).to_have_url(re.compile("/login/"))


def test_the_plain_list_of_requests_is_sent_its_rows_and_ends_as_a_fresh_copy_would(site, visit):
    site.api.host("pier", inventory={"CUSTOM_PIER": 99})
    site.api.post("requests/bulk/", {"requests": [{"project": "shop", "resources": {"CUSTOM_PIER": 1}}] * 52})
    eventually(lambda: not site.api.all("requests/?status=REQUESTED_NEW"))
    pages = {user: visit(user, "/requests/", timezone_id="Asia/Tokyo") for user in ("admin", "tenant")}
    fetches, frames = [], []
    for page in pages.values():
        page.clock.install()
        page.reload()  # The first view has set the zone's cookie.
        expect(page.locator("#connection")).to_have_text("Live")
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)  # So that the clock refreshes nothing.
        page.on("request", lambda sent: sent.url.endswith("/requests/") and fetches.append(sent.url))
    watcher = visit("tenant")
    watcher.on("websocket", lambda line: line.on("framereceived", lambda frame: frames.append(frame)))
    watcher.goto("/requests/")

    site.api.post("requests/", {"name": "not-theirs", "resources": {"CUSTOM_PIER": 1}})
    pushed = site.api.post("requests/", {"name": "<b>pushed", "project": "shop", "resources": {"CUSTOM_PIER": 1}})
    for page in (*pages.values(), watcher):
        expect(page.get_by_role("row", name="<b>pushed")).to_contain_text("Scheduled")
    assert fetches == []
    assert "pushed" in str(frames)
    assert not re.search(">pier<|not-theirs|/host", str(frames))
    for page in pages.values():
        shown = page.locator("#results").inner_text()
        page.reload()
        assert page.locator("#results").inner_text() == shown

    site.api.delete(f"requests/{pushed['id']}/?force=true", 202)
    expect(watcher.get_by_role("row", name="<b>pushed")).to_have_count(0)
    expect(watcher.locator("tbody tr")).to_have_count(50)


def test_select_all_counts_what_matches_now(site, visit):
    site.api.post("requests/bulk/", {"requests": [{"tags": ["counted"], "resources": {"VCPU": 1}}] * 51})
    page = visit("admin", "/requests/?tags=counted")
    site.api.request("one-more", tags=["counted"])
    expect(page.locator("#results [role=status]")).to_contain_text("of 52")
    page.get_by_label("Select all on this page").check()
    page.get_by_label("Select all 52 that match").check()
    expect(page.locator(".list-bulk")).to_contain_text("52 selected")


def test_a_slow_search_does_not_undo_a_change_that_overtook_it(site, visit):
    page, held = visit("admin"), []
    site.api.request("overtaken")
    page.clock.install()
    page.goto("/requests/")
    expect(page.get_by_role("row", name="overtaken")).to_contain_text("Waiting")
    page.route(re.compile(r"\?q="), lambda route: held.append((route, route.fetch())), times=1)
    page.get_by_label("Search requests").fill("overtak")
    eventually(lambda: page.title() and held)  # Playwright runs handlers only during a call.
    site.api.patch("requests/overtaken/", {"name": "overtaking"})
    expect(page.get_by_role("row", name="overtaking")).to_be_visible()

    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)  # So that the clock refreshes nothing.
    route, older = held[0]
    route.fulfill(response=older)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.clock.run_for(3000)
    expect(page.get_by_role("row", name="overtaking")).to_be_visible()
