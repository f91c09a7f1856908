"""The guards are the last line, so these tests write past the checks that actions make first."""

from uuid import uuid4

import pytest

from scheduler.actions.accounting import claims, ledger
from scheduler.actors import COMMAND_LINE
from scheduler.errors import Conflict
from scheduler.models import Claim, Consumer, Project
from tests.leases.clock import at


def claim(host, cpus, replacing=None):
    consumer = Consumer(id=replacing or uuid4(), kind=Consumer.Kind.EXTERNAL)
    with ledger.write(COMMAND_LINE) as tx:
        claims.replace(tx, release=[consumer.id], hold=[claims.Holding(consumer, {host["id"]: {"VCPU": cpus}})])
    return consumer.id


def test_a_claim_may_fill_a_host_but_not_pass_it(admin):
    host = admin.host("h", 4)
    claim(host, 3)
    with pytest.raises(Conflict, match="2 wanted, 1 free"):
        claim(host, 2)
    claim(host, 1)
    assert Claim.objects.count() == 2


def test_on_a_host_past_capacity_a_claim_may_stay_or_shrink_but_not_grow(admin):
    host = admin.host("h", 8)
    held = claim(host, 6)
    admin.patch("hosts/h/", {"inventory": {"VCPU": 2}})
    claim(host, 6, replacing=held)
    claim(host, 4, replacing=held)
    with pytest.raises(Conflict, match="1 wanted, 0 free"):
        claim(host, 5, replacing=held)


def test_no_claim_takes_what_a_lease_will_need(admin, clock, book):
    host = admin.host("h", 4)
    book("later", 10, 12, cpus=3)
    claim(host, 1)
    with pytest.raises(Conflict, match=f"h has too little VCPU: leases have reserved it from {at(10)[:10]} 10:00"):
        claim(host, 1)


def test_a_host_changes_zone_unless_a_guest_on_it_or_on_its_way_asked_for_the_zone(admin, place):
    for name in ("source", "destination", "other"):
        admin.host(name)
    admin.aggregate("east", ["source", "destination", "other"], {"availability_zone": "east"})
    place("pinned", zone="east", candidate_hosts=["source"])
    place("free", candidate_hosts=["other"])
    admin.post("requests/pinned/move/", {"host": "destination"})
    for name in ("source", "destination"):
        assert admin.post("aggregates/east/hosts/", {"remove": [name]}, 409)["code"] == "zone_in_use"
    admin.post("aggregates/east/hosts/", {"remove": ["other"]}, 200)
    second = {"name": "west", "hosts": ["source"], "metadata": {"availability_zone": "west"}}
    assert admin.post("aggregates/", second, 409)["code"] == "zone_conflict"


def test_what_a_lowered_quota_excuses_falls_with_the_use(admin, tenant):
    tenant.request("a", 4), tenant.request("b", 4)
    admin.patch("projects/shop/", {"quota": {"VCPU": 2}})
    tenant.delete("requests/b/", 202)
    assert Project.objects.get(name="shop").used_when_lowered["VCPU"] == 4
