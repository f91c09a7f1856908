"""The forms, sent as a browser without scripts would."""

from tests.pages.visitor import Visitor
from tests.storage.calls import state


def test_a_tenant_makes_a_volume_and_a_pooled_vm_and_moves_the_volume_about(admin, tenant, pool, schedule):
    member = Visitor(tenant.get("users/")["results"][0]["name"])
    full = member.get("/volumes/new/").submit(name="data", size_gb=101)
    assert "too little room" in full.error("size_gb")
    page = member.get("/volumes/new/").submit(name="data", size_gb=10)
    size = {"VCPU": 1, "DISK_GB": 30}
    request = member.get("/requests/new/").submit(name="vm", resources=size, root_pool="nfs", volumes="data")
    schedule()
    shown = member.get(request.url).text
    assert "In pool nfs" in shown and "/dev/disk/by-id/virtio-" in shown

    member.get(f"{page.url}edit/").submit(size_gb=20)
    member.get(f"{page.url}detach/").submit()
    assert state(tenant, "data", "size_gb") == ("AVAILABLE", None, 20)
    member.get(f"{request.url}attach/").submit()
    assert member.get("/volumes/").rows == [["data", "shop", "Attached", "20 GB", "nfs", "vm"]]
    shown = Visitor("admin").get("/claims/?consumer_kind=volume")
    assert shown.names == ["data"] and "/open/pool/?name=nfs" in shown.html
    member.get(f"{page.url}delete/").submit()
    assert state(tenant) == ("ATTACHED", "vm")

    member.get("/requests/new/").submit(
        name="box", kind="container", reference="nginx", resources=size, root_pool="nfs"
    )
    assert tenant.get("requests/box/")["root_pool"] is None


def test_an_admin_makes_a_pool_and_reads_which_host_lacks_it(admin, fleet, agents):
    visitor = Visitor("admin")
    admin.post("flavors/", {"name": "f", "resources": {"VCPU": 1, "DISK_GB": 40}})
    page = visitor.get("/pools/new/").submit(name="ceph", capacity_gb=90, aggregate="mounted", path="/mnt/ceph/")
    agents[0].simulation.failing.add("mount")
    fleet.settle()
    assert "a : Simulated failure to mount the pool." in visitor.get(page.url).text
    assert "2 pools that a host does not have mounted" in visitor.get("/").text
    assert "too little room in pool ceph" in visitor.get("/capacity/?root_pool=ceph").text
    visitor.get(f"{page.url}edit/").submit(capacity_gb=95)
    assert admin.get("pools/ceph/").items() >= {"capacity_gb": 95, "path": "/mnt/ceph", "hosts_ready": 1}.items()
