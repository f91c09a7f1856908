"""axe-core on every page of the sidebar and on each kind of object; on the latter in dark too."""

import pytest

from tests.parts import eventually


@pytest.fixture(scope="module")
def object_pages(site):
    api = site.api
    made = [("hosts", api.host("full", 4, facts={"cpu": "x86"}, traits=["CUSTOM_FAST"]))]
    api.host("off", enabled=False, disabled_reason="fans")
    api.aggregate("twice", ["full"], {"cpu_allocation_ratio": "2"})
    made += [
        ("aggregates", api.aggregate("once", ["full"], {"cpu_allocation_ratio": "1", "availability_zone": "east"})),
        ("flavors", api.post("flavors/", {"name": "small", "resources": {"VCPU": 4}, "extra_specs": {"hw:a": "b"}})),
        ("users", api.get("users/tenant/")),
        ("images", api.post("images/", {"name": "debian"})),
        ("projects", api.patch("projects/shop/", {"quota": {"VCPU": 12}})),
        ("groups", api.post("groups/", {"name": "web", "project": "shop", "policy": "affinity"})),
        ("networks", api.post("networks/", {"name": "lan", "kind": "overlay", "cidr": "10.0.0.0/24"})),
        *(("requests", api.request(name, project="shop", flavor="small", group="web")) for name in ("placed", "waits")),
    ]
    api.request("failed", 99, project="admin", wait=False)
    eventually(lambda: api.get("requests/failed/")["status"] == "ERROR")
    made.append(("moves", api.post("requests/placed/move/", {"resources": {"MEMORY_MB": 512}})))
    api.patch("hosts/full/", {"inventory": {"VCPU": 3, "MEMORY_MB": 1024}})
    return [f"/{kind}/{row['id']}/" for kind, row in made]


def test_every_page_passes_axe(object_pages, visit, check_access):
    page = visit("admin", "/")
    sidebar = {link.get_attribute("href") for link in page.locator("#sidebar a").all()}
    # The API reference is Swagger UI's page, not ours.
    for path in [*sorted(each for each in sidebar if not each.startswith("/api/")), *object_pages, "/search/?q=e"]:
        page.emulate_media(color_scheme="light")
        assert page.goto(path).ok, path
        check_access(page)
        # The lists share their styles, and these two have all of them.
        if path in sidebar - {"/", "/hosts/", "/requests/"}:
            continue
        page.emulate_media(color_scheme="dark")
        page.wait_for_selector("html[data-bs-theme=dark]")
        page.evaluate("document.getAnimations().forEach((each) => each.finish())")
        check_access(page, only=["color-contrast"])


def test_a_tenants_start_page_and_the_login_pass_axe(object_pages, visit, check_access):
    page = visit("tenant", "/")
    check_access(page)
    page.context.clear_cookies()
    page.goto("/login/")
    check_access(page)
