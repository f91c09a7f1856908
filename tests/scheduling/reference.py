"""The scheduling rules again, one host at a time, from what REST shows. It shares no code with the engine."""

RATIO_KEYS = {"VCPU": "cpu_allocation_ratio", "MEMORY_MB": "ram_allocation_ratio", "DISK_GB": "disk_allocation_ratio"}


def matches(spec, value):
    operator, *operands = spec.split()
    if operator in ("=", "==", "!=", ">=", "<="):
        try:
            have, want = float(value), float(operands[0])
        except ValueError:
            return False
        return {"=": have >= want, "==": have == want, "!=": have != want, ">=": have >= want, "<=": have <= want}[
            operator
        ]
    if operator in ("s==", "s!=", "s<", "s<=", "s>", "s>="):
        want = operands[0]
        sign = (value > want) - (value < want)
        return sign in {"s==": [0], "s!=": [-1, 1], "s<": [-1], "s<=": [-1, 0], "s>": [1], "s>=": [0, 1]}[operator]
    if operator in ("<in>", "<all-in>"):
        return all(operand in value for operand in operands)
    return value in operands[::2] if operator == "<or>" else value == spec


class Reference:
    def __init__(self, api):
        self.hosts, self.aggregates = api.all("hosts/"), api.all("aggregates/")
        self.claims, self.requests = api.all("claims/"), api.all("requests/")
        self.groups = {(group["project"], group["name"]): group for group in api.all("groups/")}
        self.projects = {project["name"]: project for project in api.all("projects/")}
        self.images = {image["name"]: image for image in api.all("images/")}
        self.flavors = {flavor["name"]: flavor for flavor in api.all("flavors/")}

    def metadata(self, host):
        merged = {}
        for aggregate in self.aggregates:
            for key, text in aggregate["metadata"].items() if host in aggregate["hosts"] else ():
                merged.setdefault(key, set()).update(value.strip() for value in text.split(","))
        return merged

    def capacity(self, host, name):
        inventory = host["inventory"].get(name, {"total": 0, "reserved": 0, "allocation_ratio": 1})
        ratios = self.metadata(host["name"]).get(RATIO_KEYS.get(name), [inventory["allocation_ratio"]])
        return int((inventory["total"] - inventory["reserved"]) * min(map(float, ratios)))

    def used(self, host, name):
        return sum(c["amount"] for c in self.claims if (c["host"], c["resource_class"]) == (host["name"], name))

    def fitting(self, request):
        tests = (self.has_room, self.is_open_to, self.meets_specs, self.keeps_group)
        return {host["name"] for host in self.hosts if all(test(host, request) for test in tests)}

    def has_room(self, host, request):
        here = [other for other in self.requests if other["host"] == host["name"]]
        cap = min(map(int, self.metadata(host["name"]).get("max_instances_per_host", [10**9])))
        wanted = request["resources"].items()
        return len(here) < cap and all(self.used(host, n) + amount <= self.capacity(host, n) for n, amount in wanted)

    def is_open_to(self, host, request):
        metadata, image = self.metadata(host["name"]), request["image"]
        projects = set().union(*(values for key, values in metadata.items() if key.startswith("filter_tenant_id")))
        isolated = any(image in each["metadata"].get("isolated_images", "").split(",") for each in self.aggregates)
        chosen_by_admin = self.flavors.get(request["flavor"], {}).get("extra_specs", {}) | self.properties(request)
        if request["owner"] == "admin":
            chosen_by_admin |= request["extra_specs"]
        return (
            host["enabled"]
            and (request["zone"] is None or request["zone"] in metadata.get("availability_zone", ["default"]))
            and (request["project"] in projects if projects else not self.projects[request["project"]]["confined"])
            and request["flavor"] in metadata.get("instance_type", [request["flavor"]])
            and (image in metadata["isolated_images"] if "isolated_images" in metadata else not isolated)
            and all(chosen_by_admin.get(key) == "required" for key in metadata if key.startswith("trait:"))
        )

    def properties(self, request):
        return self.images[request["image"]]["properties"] if request["image"] else {}

    def meets_specs(self, host, request):
        metadata, verdicts = self.metadata(host["name"]), []
        for key, value in self.properties(request).items():
            is_trait = key.startswith("trait:")
            verdicts.append(key[6:] in host["traits"] if is_trait else value in metadata.get(key, [value]))
        for key, spec in request["effective_specs"].items():
            scope, _, name = key.rpartition(":")
            if scope == "trait":
                verdicts.append((name in host["traits"]) == (spec == "required"))
            elif scope == "capabilities":
                verdicts.append(name in host["facts"] and matches(spec, host["facts"][name]))
            elif scope in ("", "aggregate_instance_extra_specs"):
                verdicts.append(any(matches(spec, value) for value in metadata.get(name, ())))
        return all(verdicts)

    def keeps_group(self, host, request):
        group = self.groups.get((request["project"], request["group"]))
        if group is None or group["policy"].startswith("soft"):
            return True

        def places(name):
            return {name} if group["scope"] == "host" else self.metadata(name).get(group["scope"], set())

        same = [r for r in self.requests if (r["project"], r["group"]) == (request["project"], request["group"])]
        members = [places(member["host"]) for member in same if member["host"]]
        counts = [sum(place in theirs for theirs in members) for place in places(host["name"])]
        if group["policy"] == "affinity":
            return len(members) in counts
        return bool(counts) and max(counts) < group["max_per_scope"]
