"""A page's number of queries is within its budget, and does not grow with its rows."""

from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from scheduler.queries.accounting import snapshots
from tests.clients import PUBLIC_KEY

# Four of each budget go to the session, the user, their projects and the ledger's revision.
BUDGETS = {
    "/": 22,
    "/hosts/": 9,
    "/hosts/?sort=-memory": 10,
    "/aggregates/": 9,
    "/requests/": 14,
    "/claims/": 11,
    "/metadata/": 6,
    "/flavors/": 7,
    "/images/": 7,
    "/pci-aliases/": 8,
    "/groups/": 9,
    "/networks/": 9,
    "/networks/{networks}/": 14,
    "/projects/": 7,
    "/audit/": 10,
    "/users/": 9,
    "/tokens/": 7,
    "/ssh-keys/": 7,
    "/hosts/{hosts}/": 18,
    "/aggregates/{aggregates}/": 13,
    "/flavors/{flavors}/": 14,
    "/projects/{projects}/": 15,
    "/groups/{groups}/": 15,
    "/requests/{requests}/": 15,
    "/leases/": 10,
    "/leases/timeline/": 12,
    "/queue/": 20,
    "/leases/{leases}/": 16,
    "/machines/": 13,
    "/moves/": 9,
    "/moves/{moves}/": 8,
    "/load/": 9,
    "/plans/": 9,
    "/studies/": 7,
    "/coverage/": 8,
    "/failovers/": 7,
    "/pools/": 8,
    "/pools/{pools}/": 16,
    "/volumes/": 11,
    "/volumes/{volumes}/": 9,
    "/join-tokens/": 8,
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
