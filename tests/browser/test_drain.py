from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PASSWORD
from tests.installation import Installation
from tests.parts import eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("demo")) as installation:
        installation.serve("up", "--demo")
        installation.api.patch("users/admin/", {"password": PASSWORD})
        yield installation
        assert "Traceback" not in installation.log()


@pytest.mark.timeout(600)  # The demo alone takes a minute of CPU to settle.
def test_an_admin_drains_a_rack_of_the_demo_fleet(site, visit, check_access):
    eventually(lambda: not site.api.all("requests/?status=SCHEDULED_DEPLOY&status=DEPLOYING"), 200)
    # Some racks cannot be emptied: their requests are tied to a full zone, or need GPUs of which there are no more.
    on_host = Counter(each["host"] for each in site.api.all("requests/"))
    racks = sorted(site.api.all("aggregates/?key=rack"), key=lambda rack: sum(on_host[host] for host in rack["hosts"]))
    tried = ((site.api.post("plans/?dry_run=true", {"aggregate": each["id"]}), each) for each in racks)
    rack = next(rack for plan, rack in tried if plan["moves"]["total"] and not plan["blockers"])

    def guests():
        return {each["id"]: each["status"] for each in site.api.all("requests/") if each["host"] in rack["hosts"]}

    before = guests()
    page = visit("admin", f"/aggregates/{rack['id']}/")
    page.get_by_role("link", name="Drain", exact=True).click()
    page.get_by_role("button", name="Plan", exact=True).click()
    expect(page.locator("h1")).to_contain_text("Ready")
    expect(page.locator("#steps tbody tr")).to_have_count(len(before))
    check_access(page)
    assert guests() == before != {}

    page.get_by_text("Apply", exact=True).click()
    page.get_by_label("Moves at once").fill("20")
    page.get_by_role("dialog").get_by_role("button", name="Apply").click()
    expect(page.locator("h1")).to_contain_text("Done", timeout=120_000)
    expect(page.locator("#done")).to_contain_text(f"{len(before)} of {len(before)}")
    assert guests() == {}
    assert not any(site.api.get(f"hosts/{name}/")["enabled"] for name in rack["hosts"])
