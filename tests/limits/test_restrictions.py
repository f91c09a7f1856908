"""Facts and registries that an admin has put out of tenants' reach."""

import pytest

from tests.leases.clock import at

PROBE = {"resources": {"VCPU": 1}, "extra_specs": {"capabilities:serial_number": ">= 5"}}


@pytest.fixture
def hidden(admin, settings):
    admin.host("a", facts={"serial_number": "7", "cpu_arch": "x86_64"})
    settings.HIDDEN_FACTS = ["bmc", "serial*"]


def test_no_way_in_lets_a_tenant_test_a_hidden_fact(hidden, tenant, clock):
    tenant.request("plain", 100)
    lease = PROBE | {"end": at(12)}
    ways = {"explain/": PROBE, "requests/": PROBE, "requests/?dry_run=true": PROBE, "forecast/": {"request": PROBE}}
    ways |= {"requests/bulk/": {"requests": [PROBE]}, "leases/": lease, "leases/availability/": lease}
    ways["import/requests/"] = [PROBE | {"name": "imported"}]
    assert {tenant.post(route, body, 403)["code"] for route, body in ways.items()} == {"hidden_fact"}
    assert tenant.patch("requests/plain/", PROBE, 403)["code"] == "hidden_fact"
    assert tenant.post("explain/", PROBE | {"extra_specs": {"capabilities:cpu_arch": "x86_64"}}, 200)["fits"]


def test_a_flavor_or_an_admin_may_test_a_hidden_fact(hidden, admin, tenant, place):
    admin.post("flavors/", PROBE | {"name": "newer"})
    assert place("flavored", by=tenant, flavor="newer")["host"] == "a"
    admin.post("requests/", PROBE | {"name": "given", "project": "shop"})
    tenant.patch("requests/given/", {"extra_specs": PROBE["extra_specs"] | {"hw:watchdog_action": "reset"}})
    tenant.patch("requests/given/", {"extra_specs": {"capabilities:serial_number": ">= 6"}}, 403)


@pytest.mark.parametrize(
    ("image", "status"),
    [
        ("registry.example.org/team/app:1", 201),
        ("docker.io/library/nginx", 201),
        ("docker.io/library-of-mine/nginx", 403),
        ("registry.example.org.example.net/app", 403),
        ("registry.example.org:5000/app", 403),
        ("nginx", 403),
    ],
)
def test_tenants_pull_only_from_the_listed_registries(admin, tenant, settings, image, status):
    tenant.request("earlier", kind="container", image="example.net/app")
    settings.ALLOWED_REGISTRIES = ["registry.example.org", "docker.io/library/"]
    tenant.request("new", kind="container", image=image, expect=status)
    tenant.patch("requests/earlier/", {"name": "renamed"})
    tenant.patch("requests/renamed/", {"image": image}, 200 if status == 201 else 403)
    admin.request("new", kind="container", image=image)
