"""Two shared pools, VMs whose root disks are in them, and volumes. The demo's agents make no files."""

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.storage import pools, volumes
from scheduler.actions.workloads import requests
from scheduler.actions.workloads.admission import NewRequest
from scheduler.inputs import parse

POOLS = [("north-nfs", 4000, "zone-north", "/mnt/nfs"), ("south-ceph", 20_000, "zone-south", "/mnt/cephfs/moorage")]
# Project, name, pool and, for each volume, its name and size.
VMS = [
    ("storefront", "orders-db", "north-nfs", {"orders-data": 800, "orders-wal": 100}),
    ("storefront", "media", "north-nfs", {"product-images": 2400}),
    ("storefront", "wiki", "north-nfs", {}),
    ("analytics", "metastore", "south-ceph", {"metastore-data": 500}),
]
UNATTACHED = [("storefront", "orders-before-upgrade", "north-nfs", 400), ("research", "corpus", "south-ceph", 6000)]


def create(tx: Write) -> None:
    for name, capacity, aggregate, path in POOLS:
        pools.create(tx, pools.NewPool(name=name, capacity_gb=capacity, aggregate=aggregate, path=path))
    attached = [(project, name, pool, size) for project, _, pool, sizes in VMS for name, size in sizes.items()]
    for project, name, pool, size in [*attached, *UNATTACHED]:
        volumes.create(tx, volumes.NewVolume(project=project, name=name, pool=pool, size_gb=size))
    for project, name, pool, sizes in VMS:
        vm = {"project": project, "name": name, "flavor": "medium", "image": "debian-12", "ha": True}
        requests.create(tx, parse(NewRequest, vm | {"root_pool": pool, "volumes": [*sizes]}))
