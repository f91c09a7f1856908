"""Networks themselves: who may make them, what they accept, and what cannot change under their guests."""

from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.engine.addresses import AddressPool


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=5), st.integers(0, 40))
def test_a_pool_has_each_address_that_is_not_excluded_once(gaps, skip):
    pool = AddressPool.of("10.0.0.0/27", [f"10.0.0.{first}-10.0.0.{first + more}" for first, more in gaps])
    left = {str(each) for each in ip_network("10.0.0.0/27").hosts()}
    left -= {f"10.0.0.{number}" for first, more in gaps for number in range(first, first + more + 1)}
    assert sorted(pool.others_than({"10.0.0.7"}, skip)) == sorted(left - {"10.0.0.7"})
    assert (pool.size, {f"10.0.0.{n}" for n in range(50) if f"10.0.0.{n}" in pool}) == (len(left), left)


@pytest.mark.parametrize(
    ("fields", "free"),
    [
        ({"cidr": "10.0.0.0/29"}, 6),
        ({"cidr": "10.0.0.0/31"}, 2),
        ({"cidr": "10.0.0.0/28", "gateway": "10.0.0.1", "excluded": ["10.0.0.0/30", "10.0.0.9 - 10.0.0.10"]}, 9),
        ({"cidr": "10.0.0.0/29", "dns": ["10.0.0.2", "fd00::1"], "bridge": "br0"}, 5),
        ({"cidr": "10.0.0.0/29", "dns": ["10.0.0.2"]}, 6),
        ({"cidr": "FD00:0::/126", "gateway": "fe80::1"}, 3),
        ({"cidr": "fd00::/32"}, 2**53 - 1),
    ],
)
def test_free_counts_what_can_be_given(network, fields, free):
    made = network(**fields)
    assert (made["used"], made["free"]) == (0, free)


def test_bad_values_are_refused_by_field(network):
    for field, values in {
        "cidr": ["10.0.0.1/24", "10.0.0.0", "x/8", "0.0.0.0/0", "127.0.0.0/24", "fe80::/64", "fd00::%a/64", 5],
        "gateway": ["10.0.1.1", "10.0.0.255", "fd00::1", "10.0.0.0/24"],
        "dns": [["a"], ["fe80::1%eth0\n"], ["1.1.1.1"] * 4],
        "excluded": [["10.0.1.1"], ["10.0.0.9-10.0.0.1"], ["fd00::1"], ["10.0.0.1/24"], ["-"]],
        "bridge": [None, "a b", 'x"', "-x", "x" * 16, "mrb100000"],
        "mtu": [100, True],
        "aggregate": ["none"],
    }.items():
        for value in values:
            [path] = network(expect=400, **{field: value})["errors"]
            assert path.startswith(field), value
    assert "bridge" in network(expect=400, bridge="br0", kind="overlay")["errors"]
    assert "mtu" in network(expect=400, cidr="fd00::/64", mtu=1000)["errors"]


def test_a_tenant_has_overlays_of_its_own_and_uses_shared_networks(admin, tenant, account, network, place):
    other = account("other", projects={"lab": "member"})
    admin.aggregate("rack", [admin.host("h")["name"]], {})
    network("lan", "192.0.2.0/24", bridge="br0", aggregate="rack")
    theirs, ours = network("back", by=other), network("back", by=tenant)
    for fields in ({"bridge": "br0"}, {"project": None}, {"aggregate": "rack"}):
        network("new", by=tenant, expect=403, **fields)
    assert network("back", by=tenant, expect=409)["code"] == "name_taken"
    tenant.patch("networks/lan/", {"name": "mine"}, 403)
    tenant.get(f"networks/{theirs['id']}/", 404)
    tenant.request("x", networks=[theirs["id"]], expect=400)
    admin.request("x", project="shop", networks=[theirs["id"]], expect=400)
    seen = [(each["name"], each["project"], each["bridge"], each["aggregate"]) for each in tenant.all("networks/")]
    assert seen == [("back", "shop", None, None), ("lan", None, None, None)]
    assert {event["data"]["id"] for event in tenant.all("events/?prefix=network/")} == {
        each["id"] for each in tenant.all("networks/")
    }
    place("web", by=tenant, networks=["back", "lan"])
    assert [admin.get(f"networks/{each['id']}/")["used"] for each in (ours, theirs)] == [1, 0]
    assert admin.get(f"networks/{ours['id']}/")["vni"] != admin.get(f"networks/{theirs['id']}/")["vni"]
    assert [[each["name"] for each in api.all("requests/?network=back")] for api in (tenant, other)] == [["web"], []]


def test_two_ranges_on_one_bridge_give_no_address_twice(admin, network):
    for name in "ab":
        admin.aggregate(name, [admin.host(name)["name"]], {})
    network("one", bridge="br0", aggregate="a", excluded=["10.0.0.128/25"])
    assert network("two", "10.0.0.0/16", bridge="br0", expect=409)["code"] == "range_taken"
    network("upper", "10.0.0.128/25", bridge="br0", aggregate="a")
    network("elsewhere", bridge="br0", aggregate="b")
    network("beside", bridge="br1")


@pytest.mark.both_databases
def test_nothing_takes_a_network_or_an_address_from_under_a_request(admin, network, place, finish):
    admin.aggregate("rack", [admin.host("a")["name"]], {})
    admin.aggregate("other", [admin.host("b")["name"]], {})
    network(bridge="br0", aggregate="rack")
    place("web", networks=["lan"])
    place("big", 99, networks=[{"network": "lan", "address": "10.0.0.9"}])
    for change in (
        *({"cidr": "10.0.0.0/16"}, {"bridge": "br1"}, {"mtu": 1400}, {"aggregate": "other"}),
        *({"gateway": "10.0.0.1"}, {"dns": ["10.0.0.1"]}, {"excluded": ["10.0.0.9"]}),
    ):
        assert admin.patch("networks/lan/", change, 409)["code"] == "network_in_use", change
    assert admin.patch("aggregates/rack/", {"hosts": []}, 409)["code"] == "network_in_use"
    assert admin.delete("aggregates/rack/", 409)["code"] == "network_in_use"
    admin.patch("networks/lan/", {"name": "office", "gateway": "10.0.0.254", "aggregate": None})
    assert admin.get("requests/web/")["networks"] == ["office"]
    finish("web")
    admin.delete("networks/office/", 409)
    finish("big")
    admin.delete("networks/office/")


def test_a_project_takes_its_networks_with_it(admin, tenant, network):
    network(by=tenant)
    admin.delete("projects/shop/")
    assert admin.all("networks/") == []
