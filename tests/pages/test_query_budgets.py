"""A page's number of queries is within its budget, and does not grow with its rows."""

from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from scheduler.queries.accounting import snapshots
from tests.clients import PUBLIC_KEY

# Five of each budget go to the session, the user, their projects, their bell and the ledger's revision.
BUDGETS = {
    "/": 25,
    "/hosts/": 10,
    "/hosts/?sort=-memory": 11,
    "/aggregates/": 10,
    "/requests/": 15,
    "/claims/": 12,
    "/metadata/": 7,
    "/flavors/": 8,
    "/images/": 8,
    "/pci-aliases/": 9,
    "/groups/": 10,
    "/networks/": 10,
    "/networks/{networks}/": 15,
    "/projects/": 8,
    "/audit/": 11,
    "/users/": 10,
    "/tokens/": 8,
    "/ssh-keys/": 8,
    "/hosts/{hosts}/": 19,
    "/aggregates/{aggregates}/": 14,
    "/flavors/{flavors}/": 15,
    "/projects/{projects}/": 16,
    "/groups/{groups}/": 16,
    "/requests/{requests}/": 16,
    "/leases/": 11,
    "/leases/timeline/": 13,
    "/queue/": 21,
    "/leases/{leases}/": 17,
    "/machines/": 14,
    "/moves/": 10,
    "/moves/{moves}/": 9,
    "/load/": 10,
    "/plans/": 10,
    "/studies/": 8,
    "/coverage/": 9,
    "/failovers/": 8,
    "/pools/": 9,
    "/pools/{pools}/": 17,
    "/volumes/": 12,
    "/volumes/{volumes}/": 10,
    "/join-tokens/": 9,
    "/approvals/": 10,
    "/webhooks/": 9,
    "/usage/": 11,
    "/usage/?by=request": 14,
    "/projects/{projects}/members/": 7,
}


def add_one_of_each(admin, place, number):
    """Each with its own neighbours, and one more request that shares those of the first."""
    name, first = f"n{number}", dict.fromkeys(["project", "flavor", "image", "group"], "n0")
    made = {
        "hosts": admin.host(name, 100),
        "aggregates": admin.aggregate(name, [name], {"rack": name}),
        "flavors": admin.post("flavors/", {"name": name, "resources": {"VCPU": 1}}),
        "pci-aliases": admin.post("pci-aliases/", {"name": name, "resource_class": "PGPU"}),
        "images": admin.post("images/", {"name": name}),
        "projects": admin.post("projects/", {"name": name}),
        "groups": admin.post("groups/", {"name": name, "project": name, "policy": "affinity"}),
        "networks": admin.post("networks/", {"name": name, "project": name, "kind": "overlay", "cidr": "10.0.0.0/24"}),
        "requests": place(name, **dict.fromkeys(first, name)),
    }
    end = (timezone.now() + timedelta(hours=1)).isoformat()
    made["leases"] = admin.post("leases/", {"project": name, "flavor": name, "end": end})
    admin.post("hosts/", {"name": f"metal-{name}", "kind": "baremetal", "inventory": {"CUSTOM_METAL": 1}})
    admin.post(f"machines/metal-{name}/adopt/", {"project": name})
    admin.post("users/", {"name": name, "projects": {name: "member"}})
    admin.post("tokens/", {"user": name})
    admin.post("ssh-keys/", {"user": name, "public_key": PUBLIC_KEY})
    admin.post("aggregates/n0/hosts/", {"add": [name]}, 200)
    place(f"beside-{name}", **first, networks=["n0"], ha=True)
    made["moves"] = admin.post(f"requests/beside-{name}/move/", {"resources": {"MEMORY_MB": 1}})
    admin.post("plans/", {"hosts": [name]})
    admin.post("studies/losses/", {"key": "rack"}, 202)
    made["pools"] = admin.post("pools/", {"name": f"pool-{name}", "capacity_gb": 10, "aggregate": name})
    made["volumes"] = admin.post("volumes/", {"name": name, "project": name, "size_gb": 1, "pool": "pool-n0"})
    admin.post("join-tokens/", {"name": name})
    admin.post("webhooks/", {"name": name, "project": name, "url": "https://hooks.invalid/"})
    admin.patch(f"projects/{name}/", {"quota": {"volumes": 1}})
    admin.post("approvals/", {"project": name, "quota": {"volumes": 2}})
    return {kind: row["id"] for kind, row in made.items()}


def test_each_page_keeps_its_query_budget(admin, as_admin, place):
    def counts():
        snapshots.current()
        found = {}
        for url in BUDGETS:
            with CaptureQueriesContext(connection) as queries:
                as_admin.get(url.format(**ids))
            found[url] = len(queries)
        return found

    ids = add_one_of_each(admin, place, 0)
    few = counts()
    for number in range(1, 5):
        add_one_of_each(admin, place, number)
    assert counts() == few
    assert {url: count for url, count in few.items() if count > BUDGETS[url]} == {}
