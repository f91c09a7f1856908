"""Turns a cloud's replies into a manifest and a list of servers. What cannot be carried over is named in a note."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from portal.openstack.moving_in.source import Source
from portal.placement.remote import CALLS_AT_ONCE, Remote, Step
from scheduler.cloud_contents import Cloud
from scheduler.engine import records
from scheduler.engine.metadata import IMAGES, PROJECTS_PREFIX, split
from scheduler.errors import Invalid, Refusal
from scheduler.files.notes import Notes
from scheduler.inputs import parse
from scheduler.quota_names import NOVA_QUOTAS

Json = dict[str, Any]
_IMAGE_PROPERTIES = (
    "hw_",
    "os_distro",
    "os_type",
    "os_version",
    "trait:",
    "min_ram",
    "min_disk",
    "img_",
    "architecture",
    "hypervisor_type",
)
_STATUSES = {"SHUTOFF": "STOPPED", "SHELVED": "STOPPED", "ERROR": "ERROR"}
_ON_THE_MOVE = ("BUILD", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE", "MIGRATING")
_HALTED = ("PAUSED", "SUSPENDED", "RESCUE")


def read(cloud: str | None, without: Collection[str], step: Step) -> Cloud:
    try:
        return _Reader(Source(cloud), set(without), step).read()
    except (LookupError, TypeError, AttributeError) as error:
        raise Invalid(f"The cloud did not answer as OpenStack does: {error!r}") from None


def _one_line(text: str) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())[:255]


def _amounts(flavor: Json, root: int, ephemeral: int) -> dict[str, int]:
    disk = root + ephemeral + math.ceil(int(flavor["swap"] or 0) / 1024)
    return {"VCPU": flavor["vcpus"], "MEMORY_MB": flavor["ram"], records.DISK: disk}


class _Reader:
    def __init__(self, source: Source, without: set[str], step: Step) -> None:
        self.source, self.without, self.step, self.notes = source, without, step, Notes()
        self.project_names: dict[str, str] = {}
        self.image_names: dict[str, str] = {}
        self.group_names: dict[str, str] = {}
        """By the id of each member."""
        self.hosts_of_services: dict[str, list[str]] = defaultdict(list)

    def read(self) -> Cloud:
        # Servers come first, so that whatever one names is in the lists that follow.
        servers = self.source.each("compute", "servers/detail", "servers", all_tenants=1)
        manifest = {"projects": self._projects(servers), "hosts": self._hosts(), "images": self._images()}
        manifest |= {"aggregates": self._aggregates(), "flavors": self._flavors(), "groups": self._groups()}
        placed = self._servers(servers, {each["name"] for each in manifest["hosts"]})
        left_out = sorted({each["id"] for each in servers} - {each["id"] for each in placed})
        read = {"manifest": manifest, "servers": placed, "left_out": left_out, "notes": self.notes.sentences()}
        return parse(Cloud, read | {"source": self.source.name})

    def _for_each(self, label: str, items: Sequence[Any], read: Callable[[Any], Any]) -> list[Any]:
        advance, results = self.step(label, len(items)), []
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            for result in pool.map(read, items):
                results.append(result)
                advance()
        return results

    def _unique_names(self, noun: str, items: Iterable[Json], scope: str | None = None) -> dict[str, str]:
        """By id. OpenStack lets several have one name, and the oldest of them keeps it."""
        names, taken = {}, set()
        for item in sorted(items, key=lambda each: (each.get("created") or each.get("created_at") or "", each["id"])):
            name, within = _one_line(item["name"] or "") or item["id"], item[scope] if scope else None
            if (within, name) in taken:
                name = f"{name[:240]}-{item['id'][:8]}"
                self.notes.add(f"These {noun} share a name with another, and got part of their id after it", name)
            names[item["id"]] = name
            taken.add((within, name))
        return names

    def _projects(self, servers: list[Json]) -> list[Json]:
        listed = self.source.each("identity", "projects", "projects")
        for id in sorted({server["tenant_id"] for server in servers} - {each["id"] for each in listed}):
            self.notes.add("These projects are gone but still have servers, and are named by their ids", id)
            listed.append({"id": id, "name": id, "gone": True})
        self.project_names = self._unique_names("projects", listed)

        def quota(project: Json) -> Json:
            limits = (
                {} if "gone" in project else self.source.get("compute", f"os-quota-sets/{project['id']}")["quota_set"]
            )
            return {ours: limits[theirs] for theirs, ours in NOVA_QUOTAS.items() if theirs in limits}

        return [
            {
                "id": each["id"],
                "name": self.project_names[each["id"]],
                "enabled": each.get("enabled", True),
                "quota": limits,
            }
            for each, limits in zip(listed, self._for_each("Reading quotas", listed, quota), strict=True)
        ]

    def _trees(self) -> dict[str, list[records.Provider]]:
        """By the root's name. Only Placement knows ratios, traits and devices."""
        if not (url := self.source.endpoint("placement")):
            self.notes.add(
                "The cloud has no Placement service, so hosts have no allocation ratios or traits", self.source.name
            )
            return {}
        try:
            with closing(Remote(url, self.source.token, self.step, self.source.ca_file)) as remote:
                providers = remote.providers()
        except Refusal as refusal:
            raise Invalid(f"Reading Placement failed. {refusal.message}") from None
        trees: dict[str, list[records.Provider]] = {}
        root_names: dict[str, str] = {}
        for each in providers:
            root_names[each.id] = root_names[each.parent] if each.parent else each.name
            trees.setdefault(root_names[each.id], []).append(each)
        return trees

    def _hosts(self) -> list[Json]:
        trees, rows = self._trees(), []
        for each in self.source.each("compute", "os-hypervisors/detail", "hypervisors"):
            name = each["hypervisor_hostname"]
            if each["hypervisor_type"] == "ironic":
                self.notes.add("These machines were left out with their servers. Use `moorage import ironic`", name)
                continue
            self.hosts_of_services[each["service"]["host"]].append(name)
            row = {"name": name, "openstack_id": each["id"], "state": each["state"], "status": each["status"]}
            row["hypervisor_type"] = each["hypervisor_type"]
            plain = {"VCPU": each["vcpus"], "MEMORY_MB": each["memory_mb"], records.DISK: each["local_gb"]}
            rows.append(row | (self._from_tree(trees[name], plain) if name in trees else {"resources": plain}))
        return rows

    def _from_tree(self, tree: list[records.Provider], plain: dict[str, int]) -> Json:
        root, *children = tree
        inventories: Json = {name: asdict(each) for name, each in root.inventories.items()}
        below = sum(
            (Counter({name: each.total for name, each in child.inventories.items()}) for child in children),
            Counter[str](),
        )
        for name in below.keys() - {*root.inventories, *records.NODE_CLASSES}:
            inventories[name] = below[name]
            self.notes.add("These hosts have their child providers' inventories as their own", root.name)
        if records.DISK not in inventories and plain[records.DISK]:
            inventories[records.DISK] = plain[records.DISK]
            self.notes.add("These hosts' disk is in a shared pool there, and each has all of it here", root.name)
        # The hypervisor's status says whether it is disabled, and Nova is no longer to own it.
        traits = {trait for each in tree for trait in each.traits} - {records.DISABLED_TRAIT, "OWNER_NOVA"}
        return {"resources": inventories, "traits": sorted(traits)}

    def _images(self) -> list[Json]:
        listed = self.source.each("image", "images", "images", limit=1000) if self.source.has("image") else []
        wanted = []
        for each in (each for each in listed if each["name"] not in self.without):
            if each["status"] == "active" and each["visibility"] in ("public", "community"):
                wanted.append(each)
            else:
                self.notes.add(
                    "These images were left out, since they are not both active and public", each["name"] or each["id"]
                )
        self.image_names = self._unique_names("images", wanted)
        return [
            {
                "id": each["id"],
                "name": self.image_names[each["id"]],
                "properties": {
                    key: value for key, value in each.items() if key.startswith(_IMAGE_PROPERTIES) and value
                },
            }
            | ({"sha256": each["os_hash_value"]} if each.get("os_hash_algo") == "sha256" else {})
            for each in wanted
        ]

    def _aggregates(self) -> list[Json]:
        return [
            {
                "name": each["name"],
                "uuid": each["uuid"],
                "hosts": [name for service in each["hosts"] for name in self.hosts_of_services.get(service, ())],
                "metadata": {key: self._with_names(key, value) for key, value in each["metadata"].items()},
            }
            for each in self.source.get("compute", "os-aggregates")["aggregates"]
            if each["name"] not in self.without
        ]

    def _with_names(self, key: str, value: str) -> str:
        """Keystone spells an id with no dashes, so it would match no project here."""
        if not key.startswith((PROJECTS_PREFIX, IMAGES)):
            return value
        names = self.project_names | self.image_names
        return ", ".join(names[each] if "," not in names.get(each, ",") else each for each in split(value))

    def _flavors(self) -> list[Json]:
        listed = self.source.each("compute", "flavors/detail", "flavors", is_public="None")
        wanted = [each for each in listed if each["name"] not in self.without]
        return self._for_each("Reading flavors", wanted, self._flavor)

    def _flavor(self, each: Json) -> Json:
        path, public = f"flavors/{quote(each['id'], safe='')}", each["os-flavor-access:is_public"]
        access = [] if public else self.source.get("compute", f"{path}/os-flavor-access")["flavor_access"]
        specs = each if "extra_specs" in each else self.source.get("compute", f"{path}/os-extra_specs")
        return {
            "name": each["name"],
            "compute_id": each["id"],
            "description": each.get("description"),
            "disabled": each.get("OS-FLV-DISABLED:disabled", False),
            "resources": _amounts(each, each["disk"], each["OS-FLV-EXT-DATA:ephemeral"]),
            "extra_specs": specs["extra_specs"],
            "public": public,
            "projects": [
                self.project_names[one["tenant_id"]] for one in access if one["tenant_id"] in self.project_names
            ],
        }

    def _groups(self) -> list[Json]:
        listed = self.source.each_by_offset("compute", "os-server-groups", "server_groups", all_projects="True")
        listed = [each for each in listed if each["project_id"] in self.project_names]
        names, rows = self._unique_names("groups", listed, "project_id"), []
        for each in listed:
            self.group_names |= dict.fromkeys(each["members"], names[each["id"]])
            rules = each.get("rules") or {}
            row = {"id": each["id"], "name": names[each["id"]], "project": self.project_names[each["project_id"]]}
            row |= {"policy": each.get("policy") or each["policies"][0], "scope": rules.get("scope", "host")}
            rows.append(row | {"max_per_scope": rules.get("max_server_per_host") or rules.get("max_per_scope", 1)})
        return rows

    def _servers(self, servers: list[Json], hosts: set[str]) -> list[Json]:
        if unknown := [each["id"] for each in servers if each["status"] == "UNKNOWN" and "name" not in each]:
            raise Invalid(
                f"A cell of the cloud is down, so nothing is known of {len(unknown):,} servers. Try again later."
            )
        names, placed = self._unique_names("servers", servers, "tenant_id"), []
        for each in servers:
            name, host = names[each["id"]], each["OS-EXT-SRV-ATTR:hypervisor_hostname"]
            if host not in hosts:
                self.notes.add("These servers were left out, since they are on no host that is imported", name)
                continue
            if each["status"] in _ON_THE_MOVE:
                self.notes.add("These servers are being built or moved. Import again once they are done", name)
            if each["status"] in _HALTED:
                self.notes.add("These servers are paused, suspended or rescued, and count as running", name)
            placed.append(self._server(each) | {"name": name, "host": host})
        return placed

    def _server(self, each: Json) -> Json:
        flavor, image = each["flavor"], each["image"]
        # A server that boots from a volume has no root disk on its host.
        from_a_volume = not image and each["os-extended-volumes:volumes_attached"]
        resources = _amounts(flavor, 0 if from_a_volume else flavor["disk"], flavor["ephemeral"])
        return {
            "id": each["id"],
            "project": self.project_names[each["tenant_id"]],
            "status": _STATUSES.get(each["status"], "RUNNING"),
            "flavor": flavor["original_name"] or None,
            "resources": {name: amount for name, amount in resources.items() if amount},
            "extra_specs": flavor.get("extra_specs", {}),
            "image": self.image_names.get(image["id"]) if image else None,
            "group": self.group_names.get(each["id"]),
            "metadata": {_one_line(key) or "_": _one_line(value) for key, value in each["metadata"].items()},
            "tags": list(filter(None, map(_one_line, each["tags"]))),
            "description": _one_line(each["description"] or "") or None,
            "locked": each["locked"],
            "created_at": each["created"],
        }
