"""Input that no host could honour is refused when it is saved."""

import pytest

from scheduler.models import Flavor, Request
from tests.imports.test_import import counts, export, send

pytestmark = pytest.mark.both_databases
ALIAS = {"pci_passthrough:alias": "undefined:1"}


@pytest.mark.parametrize("url", ["http://", "https:///a.qcow2", "http:a", "http://a:port/b", "file://", "file:a"])
def test_an_image_url_that_names_nothing_is_refused(admin, url):
    assert list(admin.post("images/", {"name": "debian", "url": url}, 400)["errors"]) == ["url"]


@pytest.mark.parametrize(
    ("specs", "advice"), [(ALIAS, "define it"), ({"accel:device_profile": "a"}, "resources:PGPU=1")]
)
def test_a_spec_for_an_unknown_device_is_refused_wherever_specs_are_saved(admin, specs, advice):
    admin.host("a")
    admin.post("flavors/", {"name": "plain", "resources": {"VCPU": 1}})
    admin.request("waiting", 99)
    sized, [(key, value)] = {"name": "gpu", "resources": {"VCPU": 1}, "extra_specs": specs}, specs.items()
    refusals = [
        admin.post("flavors/", sized, 400),
        admin.patch("flavors/plain/", {"extra_specs": specs}, 400),
        admin.post("requests/", sized, 400),
        admin.patch("requests/waiting/", {"extra_specs": specs}, 400),
        admin.post("leases/", sized | {"end": "2030-01-01T00:00:00Z"}, 400),
        *(send(admin, kind, f"name,vcpus,extra_specs:{key}\ngpu,1,{value}\n", 400) for kind in ("flavors", "requests")),
    ]
    assert all(key in each["detail"] and advice in each["detail"] for each in refusals)


def test_rows_that_are_stored_with_such_a_spec_still_load(admin, schedule):
    admin.host("a")
    admin.post("flavors/", {"name": "gpu", "resources": {"VCPU": 99}})
    admin.post("requests/", {"name": "old", "flavor": "gpu"})
    Flavor.objects.update(extra_specs=ALIAS)
    Request.objects.update(flavor_specs=ALIAS)
    schedule()
    assert admin.get("flavors/gpu/")["specs_without_effect"] == list(ALIAS)
    assert admin.patch("requests/old/", {"name": "older"})["status"] == "WAITING"
    admin.get("requests/older/explanation/", 200)
    assert counts(send(admin, "flavors", export(admin, "flavors"))) == (0, 0, 1)
    assert "no PCI alias" in admin.post("requests/", {"flavor": "gpu"}, 400)["detail"]
    assert admin.patch("flavors/gpu/", {"extra_specs": {}})["extra_specs"] == {}


@pytest.mark.parametrize("image", ["", " ", None])
def test_a_container_s_image_cannot_be_empty(admin, image):
    box = {"name": "box", "kind": "container", "resources": {"VCPU": 1}}
    assert list(admin.post("requests/", box | {"image": image}, 400)["errors"]) == ["image"]
    admin.post("requests/", box | {"image": "nginx"})
    assert list(admin.patch("requests/box/", {"image": image}, 400)["errors"]) == ["image"]
