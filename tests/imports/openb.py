"""Imports the openb cluster into a running installation, and judges the result from the files alone."""

import csv
from collections import Counter

AMOUNTS = {"VCPU": "vcpus", "MEMORY_MB": "memory_mb", "PGPU": "resources:PGPU"}
WORDS = {"VCPU": "vcpu", "MEMORY_MB": "memory", "PGPU": "gpu"}
FILES = ("aggregates", "hosts", "requests")


def rows(folder, kind):
    with (folder / f"{kind}.csv").open(newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def amounts(row):
    return {name: int(row[column]) for name, column in AMOUNTS.items() if int(row[column])}


def judge(api, folder):
    """Fails on a wrong placement, an overfull host or a needless wait. Returns the count of each status."""
    aggregates, hosts, wishes = (rows(folder, kind) for kind in FILES)
    model = {
        name: host["aggregates"] and aggregates[host["aggregates"]]["metadata:gpu_model"]
        for name, host in hosts.items()
    }
    free = {name: Counter(amounts(host)) for name, host in hosts.items()}
    requests = api.all("requests/")
    assert [request["name"] for request in requests] == list(wishes)

    def suits(host, wish):
        return not wish["extra_specs:gpu_model"] or model[host] in wish["extra_specs:gpu_model"].split()

    waiting = {}
    for request in requests:
        wish = wishes[request["name"]]
        if request["status"] == "WAITING":
            assert (request["host"], request["claims"]) == (None, [])
            waiting[tuple(wish.values())[1:], request["reason"]] = wish
            continue
        assert request["status"] == "SCHEDULED_DEPLOY", request
        assert suits(request["host"], wish), request
        claimed = {(claim["provider"], claim["resource_class"], claim["amount"]) for claim in request["claims"]}
        assert claimed == {(request["host"], name, amount) for name, amount in amounts(wish).items()}
        free[request["host"]].subtract(amounts(wish))

    for host in api.all("hosts/"):
        assert min(free[host["name"]].values()) >= 0, host
        assert {name: total - host["used"][name] for name, total in host["capacity"].items()} == free[host["name"]]
    for (_, reason), wish in waiting.items():
        wanted = amounts(wish).items()
        lacks = [{name for name, amount in wanted if free[host][name] < amount} for host in hosts if suits(host, wish)]
        assert all(lacks), f"{wish['name']} waits, but fits"
        blamed = {name for name, word in WORDS.items() if word in reason.lower().replace("gpu_model", "")}
        assert blamed, reason
        assert blamed <= set().union(*lacks), reason
    return Counter(request["status"] for request in requests)
