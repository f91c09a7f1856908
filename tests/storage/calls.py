def pooled(gb=10, cpus=1, **fields):
    return {"resources": {"VCPU": cpus, "DISK_GB": gb}, "root_pool": "nfs", **fields}


def volume(api, name="data", size_gb=10, expect=201, **fields):
    return api.post("volumes/", {"name": name, "size_gb": size_gb, "pool": "nfs", **fields}, expect)


def attach(api, name, request, expect=200):
    return api.patch(f"volumes/{name}/", {"request": request}, expect)


def state(api, name="data", *more):
    found = api.get(f"volumes/{name}/")
    return found["status"], found["request"], *(found[field] for field in more)


def used_gb(admin):
    return admin.get("pools/nfs/")["used_gb"]


def claims(request):
    return {(each["provider"], each["resource_class"]): each["amount"] for each in request["claims"]}


def plugged(agent):
    """Guest name → how many volumes it has."""
    return {guest.name: len(guest.volumes) for guest in agent.driver.guests.all().values()}
