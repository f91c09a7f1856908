def start(api, request, expect=201, **body):
    return api.post(f"requests/{request}/move/", body, expect)


def step(api, move, name, expect=200):
    return api.post(f"moves/{move['id']}/{name}/", expect=expect)


def report(api, move, name, number=1, expect=200, **fields):
    return api.post(f"moves/{move['id']}/report/", {"number": number, "step": name, **fields}, expect)


def read(api, move, field="status"):
    return api.get(f"moves/{move['id']}/")[field]


def used(admin, host):
    return {name: amount for name, amount in admin.get(f"hosts/{host}/")["used"].items() if amount}


def cpus(admin):
    """VCPU in use, for each host that has some."""
    return {host["name"]: host["used"]["VCPU"] for host in admin.all("hosts/") if host["used"]["VCPU"]}
