from playwright.sync_api import expect


def choose(page, text):
    page.set_input_files("[name=file]", {"name": "hosts.csv", "mimeType": "text/csv", "buffer": text.encode("utf-16")})


def test_an_admin_fixes_a_file_previews_it_and_imports_it(site, visit, check_access):
    site.api.host("old", 4)
    page = visit("admin", "/import/?kind=hosts")
    choose(page, "Name;vCPUs;Memory\nold;8;16 GB\n<b>new</b>;lots;64 GB\n")
    expect(page.locator("#outcome tbody td")).to_have_text(["3", "vCPUs", '"lots" is not a number.'])
    check_access(page)

    choose(page, "Name;vCPUs;Memory\nold;8;16 GB\n<b>new</b>;2;64 GB\n")
    expect(page.locator("#outcome tbody tr")).to_contain_text(["vcpus 4 → 8", "<b>new</b>"])
    check_access(page)
    assert len(site.api.all("hosts/")) == 1

    site.api.patch("hosts/old/", {"inventory": {"VCPU": 6, "MEMORY_MB": 16384}})
    page.get_by_role("button", name="Import 2 rows").click()
    expect(page.locator("#outcome")).to_contain_text("Something changed since the preview")
    assert len(site.api.all("hosts/")) == 1

    page.get_by_role("button", name="Import 2 rows").click()
    expect(page.get_by_text("Hosts: 1 created, 1 updated, 0 unchanged.")).to_be_visible()
    assert {host["name"]: host["capacity"]["VCPU"] for host in site.api.all("hosts/")} == {"old": 8, "<b>new</b>": 2}

    with page.expect_download() as exported:
        page.locator("#list-export summary").click()
        page.get_by_role("link", name="Excel").click()
    page.goto("/import/?kind=hosts")
    page.set_input_files("[name=file]", exported.value.path())
    expect(page.locator("#outcome")).to_contain_text("0 to create, 0 to update, 2 unchanged")
