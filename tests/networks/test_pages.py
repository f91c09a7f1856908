def test_a_tenant_makes_an_overlay_and_a_request_on_it(admin, tenant, as_tenant, schedule):
    admin.host("h")
    assert "networks-0" not in as_tenant.get("/requests/new/").values
    form = as_tenant.get("/networks/new/")
    assert "first address, as in 10.0.0.0/30" in form.submit(name="back", cidr="10.0.0.1/30").error("cidr")
    page = form.submit(name="back", cidr="10.0.0.0/30", gateway="10.0.0.1")
    assert "An address is given when a request is placed" in page.text

    form, size = as_tenant.get("/requests/new/?networks=back"), {"name": "web", "resources": {"VCPU": "1"}}
    assert "does not give 10.0.0.1" in form.submit(**size, networks={"back": "10.0.0.1"}).error("networks")
    assert "There is no network 'front'" in form.submit(**size, networks={"front": ""}).error("networks")
    request = form.submit(**size)
    assert "Networks back" in request.text
    schedule()
    assert "10.0.0.2 on back" in as_tenant.get(request.url).text
    shown = as_tenant.get(page.url).text
    assert "No address is free" in shown and "10.0.0.2 web shop" in shown
    assert as_tenant.get("/requests/?network=back").names == ["web"]


def test_a_waiting_request_changes_its_networks_and_keeps_them_through_other_edits(admin, as_admin, network, place):
    network(), network("other")
    asked = [{"network": "lan", "address": "10.0.0.9", "min_kbps": 5}, "other"]
    url = f"/requests/{place('web', networks=asked)['id']}/edit/"
    assert as_admin.get(url).submit(name="renamed").saved
    assert admin.get("requests/renamed/")["networks"] == asked
    assert as_admin.get(url).submit(networks={"other": ""}).saved
    assert [admin.get("requests/renamed/")[name] for name in ("networks", "resources")] == [["other"], {"VCPU": 1}]


def test_an_admin_edits_a_bridge_network_of_which_tenants_see_only_their_part(
    admin, tenant, as_admin, as_tenant, network, place
):
    admin.host("h")
    admin.aggregate("rack-7", ["h"], {})
    url = f"/networks/{network(bridge='br-private', aggregate='rack-7')['id']}/"
    place("theirs", networks=["lan"]), place("mine", by=tenant, networks=["lan"])
    assert "cannot change while guests" in as_admin.get(f"{url}edit/").submit(bridge="br1").error("bridge")
    assert as_admin.get(f"{url}edit/").submit(dns="9.9.9.9, 1.1.1.1").saved
    assert [admin.get("networks/lan/")[name] for name in ("dns", "aggregate")] == [["9.9.9.9", "1.1.1.1"], "rack-7"]
    words = ("mine", "theirs", "br-private", "rack-7")
    assert [word for word in words if word in as_admin.get(url).text] == list(words)
    assert [word for word in words if word in as_tenant.get(url).html] == ["mine"]


def test_an_admins_new_network_is_shared_only_if_they_say_so(admin, as_admin):
    as_admin.get("/networks/new/").submit(name="own", cidr="10.0.0.0/24")
    as_admin.get("/networks/new/").submit(name="shared", cidr="10.0.0.0/24", project="")
    assert {each["name"]: each["project"] for each in admin.all("networks/")} == {"own": "admin", "shared": None}


def test_the_capacity_page_says_when_addresses_run_out_first(admin, as_admin, network):
    admin.host("h", 8)
    admin.post("flavors/", {"name": "one", "resources": {"VCPU": 1}})
    network(cidr="10.0.0.0/30")
    assert "Network lan runs out of addresses." in as_admin.get("/capacity/?network=lan").text
