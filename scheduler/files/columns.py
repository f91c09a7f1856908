"""The columns of each kind of file, and the ways in which people and the OpenStack client spell them."""

import difflib
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from scheduler.files.values import UNITS
from scheduler.quota_names import COUNTED_THINGS, NOVA_QUOTAS
from scheduler.request_options import BY_NAME as OPTIONS

KINDS = (
    *("projects", "hosts", "aggregates", "pci-aliases", "flavors", "images", "networks", "pools"),
    *("groups", "volumes", "requests"),
)
"""Each may name those before it."""
TENANTS_KINDS = ("requests", "volumes")
"""Those that the members of a project may import."""
AMOUNT_HEADERS = {"VCPU": "vcpus", "MEMORY_MB": "memory_mb", "DISK_GB": "disk_gb"}
INVENTORY_DETAILS = ("reserved", "allocation_ratio", "min_unit", "max_unit", "step_size")
CLASS_GROUPS = ("resources", *INVENTORY_DETAILS)
LIMIT_GROUPS = ("quota", "approval_above")

# A field is a plain column. A group is a family of GROUP:KEY columns.
FIELDS = {
    "hosts": ("name", "traits", "aggregates", "enabled", "kind", "disabled_reason", "opted_in"),
    "aggregates": ("name", "zone", "hosts"),
    "projects": ("name", "share", "max_priority", "confined", "queue_over_quota", "max_lifetime"),
    "flavors": ("name", "description", "public", "projects", "compute_id"),
    "images": ("name", "url", "sha256"),
    "groups": ("name", "project", "policy", "scope", "max_per_scope"),
    "pci-aliases": ("name", "vendor_id", "product_id", "device_type", "resource_class", "traits", "numa_policy"),
    "networks": ("name", "project", "kind", "cidr", "gateway", "dns", "excluded", "mtu", "bridge", "aggregate"),
    "pools": ("name", "capacity_gb", "aggregate", "path"),
    "volumes": ("name", "project", "size_gb", "pool"),
    "requests": (
        *("name", "project", "kind", "flavor", "zone", "group", "image", "lease", "networks", "root_pool", "volumes"),
        *(*OPTIONS, "expires_at"),
    ),
}
GROUPS = {
    "hosts": (*CLASS_GROUPS, "facts"),
    "aggregates": ("metadata",),
    "flavors": ("resources", "extra_specs"),
    "projects": LIMIT_GROUPS,
    "images": ("properties",),
    "groups": (),
    "networks": (),
    "pools": (),
    "volumes": (),
    "pci-aliases": (),
    "requests": ("resources", "extra_specs"),
}


@dataclass(frozen=True, slots=True)
class Column:
    """`key` is empty for a plain column, and for one that holds a whole group in each cell."""

    field: str
    key: str = ""
    # The unit of a bare number, where it is not the class's own. "?" means that each cell must give one.
    unit: str = ""

    @property
    def path(self) -> str:
        return f"{self.field}.{self.key}" if self.key else self.field


NAME = Column("name")
# What exports and other programs print beside the data. It is passed over in silence.
READ_ONLY = Column("")


def _spellings(column: Column, *names: str) -> dict[str, Column]:
    return dict.fromkeys(names, column)


_ZONE = _spellings(Column("zone"), "availability_zone", "az")
_SIZES = {
    "resource": Column("resources"),
    **_spellings(Column("resources", "VCPU"), "vcpus", "vcpu", "cpus", "cpu"),
    **_spellings(Column("resources", "MEMORY_MB", "?"), "memory", "ram", "mem"),
    **_spellings(Column("resources", "DISK_GB"), "disk", "local_gb"),
    **{
        f"{word}_{unit}": Column("resources", resource_class, unit)
        for word, resource_class in {"memory": "MEMORY_MB", "ram": "MEMORY_MB", "disk": "DISK_GB"}.items()
        for unit in UNITS
        if len(unit) > 1
    },
}
# Other tools' columns for whether a host works: words such as up and down, and then flags.
_HOST_STATES = (
    *("state", "status", "connection_state", "connectionstate", "power_state", "powerstate"),
    *("disabled", "forced_down", "unschedulable", "maintenance", "in_maintenance_mode", "in_quarantine_mode"),
)
_SPECS = _spellings(Column("extra_specs"), "properties", "extra_spec", "specs")
_ID = _spellings(Column("id"), "id", "openstack_id")
_ALIASES = {
    "projects": {
        **_ID,
        **_spellings(NAME, "project", "project_name", "tenant"),
        **_spellings(READ_ONLY, "used", "domain_id", "description", "parent_id", "is_domain"),
        "enabled": Column("enabled"),
    },
    "images": {
        **_ID,
        **_spellings(NAME, "image", "image_name"),
        **_spellings(READ_ONLY, "disk_format", "container_format", "size", "checksum", "protected", "project", "tags"),
        "status": Column("status"),
        "visibility": Column("visibility"),
    },
    "groups": {**_ID, **_spellings(NAME, "group", "group_name"), **_spellings(READ_ONLY, "members", "hint")},
    "hosts": {
        "openstack_id": Column("id"),
        **_SIZES,
        **_spellings(NAME, "host", "hostname", "host_name", "hypervisor_hostname"),
        **_spellings(READ_ONLY, "capacity", "leased", "host_ip"),
        **_ZONE,
        **{name: Column("state", name) for name in _HOST_STATES},
        "zone": Column("zone"),
        "used": Column("used"),
        "vcpus_used": Column("used", "VCPU"),
        "memory_mb_used": Column("used", "MEMORY_MB"),
        "local_gb_used": Column("used", "DISK_GB"),
        "aggregate": Column("aggregates"),
        "trait": Column("traits"),
        "fact": Column("facts"),
        "inventory": Column("resources"),
        "hypervisor_type": Column("facts", "hypervisor_type"),
        "cpu_allocation_ratio": Column("allocation_ratio", "VCPU"),
        "ram_allocation_ratio": Column("allocation_ratio", "MEMORY_MB"),
        "disk_allocation_ratio": Column("allocation_ratio", "DISK_GB"),
    },
    "aggregates": {
        **_ZONE,
        **_spellings(NAME, "aggregate", "aggregate_name"),
        **_spellings(Column("deleted"), "is_deleted", "deleted"),
        "deleted_at": READ_ONLY,
        "uuid": Column("id"),
        "properties": Column("metadata"),
    },
    "flavors": {
        **_SIZES,
        **_SPECS,
        **_spellings(NAME, "flavor", "flavor_name", "flavour"),
        **_spellings(READ_ONLY, "rxtx_factor", "access_project_ids", "specs_without_effect"),
        **_spellings(Column("disabled"), "disabled", "is_disabled", "os_flv_disabled_disabled"),
        **_spellings(Column("ephemeral", unit="gb"), "ephemeral", "os_flv_ext_data_ephemeral"),
        **_spellings(Column("public"), "is_public", "os_flavor_access_is_public"),
        "ram": Column("resources", "MEMORY_MB"),
        "swap": Column("swap", unit="mb"),
    },
    "networks": {
        **_spellings(NAME, "network", "network_name"),
        **_spellings(Column("cidr"), "range", "subnet", "prefix"),
        **_spellings(READ_ONLY, "used", "free", "vni"),
    },
    "pools": {
        **_spellings(NAME, "pool", "pool_name"),
        **_spellings(Column("capacity_gb"), "capacity", "size", "size_gb"),
        **_spellings(READ_ONLY, "used_gb", "free_gb", "hosts_ready", "hosts_not_ready"),
    },
    "volumes": {
        **_spellings(NAME, "volume", "volume_name"),
        **_spellings(READ_ONLY, "status", "request", "request_id", "reason", "device", "attached_to"),
        "size": Column("size_gb"),
    },
    "pci-aliases": _spellings(READ_ONLY, "claimed_class", "required_traits", "flavors"),
    "requests": {
        **_SIZES,
        **_SPECS,
        **_ZONE,
        **_spellings(NAME, "request", "request_name"),
        **_spellings(READ_ONLY, "attempt", "claims", "interfaces", "queue", "reason"),
        **_spellings(Column("status"), "status", "state"),
        "host": Column("host"),
        "flavour": Column("flavor"),
    },
}
_PLAIN = {
    kind: {
        **_spellings(READ_ONLY, "id", "created_at", "updated_at"),
        **{name: Column(name) for name in (*FIELDS[kind], *GROUPS[kind])},
        **_ALIASES[kind],
    }
    for kind in KINDS
}
_UPPER_CASE_TAIL = re.compile(r"((?:trait|resources)[^:]*:)(.+)")


def _word(header: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


def find_column(kind: str, header: str) -> Column | None:
    return _find_column(kind, header) if len(header) < 400 else None


@lru_cache(maxsize=4096)
def _find_column(kind: str, header: str) -> Column | None:
    prefix, _, key = (part.strip() for part in header.partition(":"))
    group = _PLAIN[kind].get(_word(prefix))
    if not key or not group or group.key or group.field not in GROUPS[kind]:
        return _PLAIN[kind].get(_word(header))
    if group.field in CLASS_GROUPS:
        return Column(group.field, key.upper().replace(" ", "_"))
    if group.field in LIMIT_GROUPS:
        return Column(group.field, quota_key(key))
    # Keys are case-sensitive, but a header that is in capitals throughout tells nothing of its key's case.
    if header.isupper() or header.istitle():
        key = key.lower().replace(" ", "_")
    if tail := _UPPER_CASE_TAIL.fullmatch(key) if group.field == "extra_specs" or key.startswith("trait:") else None:
        key = tail[1] + tail[2].upper()
    return Column(group.field, key)


def quota_key(text: str) -> str:
    """Things that are counted are in lower case, and resource classes in capitals."""
    word = _word(text)
    return NOVA_QUOTAS.get(word) or (word if word in COUNTED_THINGS else word.upper())


def likely_meant(kind: str, header: str) -> str | None:
    """The column that an unknown header seems to be a slip for."""
    prefix, colon, key = header[:400].partition(":")
    known = (
        GROUPS[kind] if colon else (*FIELDS[kind], *(AMOUNT_HEADERS.values() if "resources" in GROUPS[kind] else ()))
    )
    matches = difflib.get_close_matches(_word(prefix), known, n=1, cutoff=0.8)
    return matches[0] + colon + key if matches else None


def header_for(field: str, key: str) -> str:
    """How an export spells a column of a group."""
    return AMOUNT_HEADERS[key] if field == "resources" and key in AMOUNT_HEADERS else f"{field}:{key}"
