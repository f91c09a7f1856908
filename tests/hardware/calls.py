from uuid import UUID

DEDICATED, TWO_NODES, HUGE = {"hw:cpu_policy": "dedicated"}, {"hw:numa_nodes": "2"}, {"hw:mem_page_size": "large"}


def claims(request):
    """Provider, less its host's name → class → amount."""
    found = {}
    for claim in request["claims"]:
        found.setdefault(claim["provider"].partition("_")[2] or "host", {})[claim["resource_class"]] = claim["amount"]
    return found


def addresses(request):
    return sorted(device["address"] for device in request["devices"])


def given(agent, request):
    """The hardware with which the agent made the guest."""
    return agent.guests.records.get(UUID(request["id"])).hardware


def enrol(fleet, name, inventory, abilities=None, **report):
    """As an agent with real drivers would. By default it is the first release's, which lists no features."""
    abilities = abilities or {"vm": {"driver": "libvirt", "actions": ["start", "stop", "resize", "migrate"]}}
    report |= {"inventory": {key: {"total": total} for key, total in inventory.items()}, "abilities": abilities}
    credential = "moorage_host_" + name.ljust(43, "x")
    fleet.admin.post("agent/enrol/", {"name": name, "credential": credential, "report": report, "adopt": True}, 200)
    return type(fleet.admin).in_process(credential), report


def report_again(agent, parts):
    agent.reported.parts = parts
    agent.start()
