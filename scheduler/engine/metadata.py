"""The aggregate metadata keys that have a meaning: their help, their checks and how hosts combine them."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from scheduler.engine.operators import number
from scheduler.errors import Invalid

ZONE = "availability_zone"
DEFAULT_ZONE = "default"
PROJECTS_PREFIX = "filter_tenant_id"
TRAIT_PREFIX = "trait:"
FLAVORS = "instance_type"
IMAGES = "isolated_images"
POLICY = "placement_policy"
MIGRATION_POOL = "migration_pool"
MAX_GUESTS = "max_instances_per_host"
MAX_BUSY = "max_io_ops_per_host"
HOT_PERCENT, DEFAULT_HOT_PERCENT = "hot_percent", 80.0
LOAD_MOVES = "load_moves_per_hour"
RESERVE = "failover_reserve"
MAX_RESERVED_HOSTS = 1000
HOST_SCOPE = "host"
RATIOS = {"VCPU": "cpu_allocation_ratio", "MEMORY_MB": "ram_allocation_ratio", "DISK_GB": "disk_allocation_ratio"}
MULTIPLIERS = {
    "ram": 1.0,
    "cpu": 1.0,
    "disk": 1.0,
    "io_ops": -1.0,
    "num_instances": 0.0,
    "soft_affinity": 1.0,
    "soft_anti_affinity": 1.0,
    "load": -3.0,
    "devices": 2.0,
    "fragmentation": -300.0,
}
MAX_NUMBER = 1_000_000
SYMBOL = re.compile(r"[A-Z0-9_]{1,255}")
"""The form of a trait or resource class name."""


def multiplier_key(weigher: str) -> str:
    return f"{weigher}_weight_multiplier"


def split(text: str) -> list[str]:
    return [value for part in text.split(",") if (value := part.strip())]


def union(all_metadata: Iterable[Mapping[str, str]]) -> dict[str, tuple[str, ...]]:
    merged: dict[str, set[str]] = {}
    for metadata in all_metadata:
        for key, text in metadata.items():
            merged.setdefault(key, set()).update(split(text))
    return {key: tuple(sorted(values)) for key, values in sorted(merged.items())}


def smallest(in_force: Mapping[str, tuple[str, ...]], key: str) -> float | None:
    return min(map(float, in_force.get(key, ())), default=None)


def reserve_terms(text: str) -> tuple[int, str] | None:
    """How many places of which scope a `failover_reserve` is for. None if it is neither a count nor a key."""
    if (count := number(text)) is not None:
        return (int(count), HOST_SCOPE) if 0 <= count <= MAX_RESERVED_HOSTS and count.is_integer() else None
    return (1, text.strip()) if re.fullmatch(r"[^\W\d][^\s,]*", text.strip()) else None


@dataclass(frozen=True)
class KnownKey:
    help: str
    expects: str = "a comma-separated list"
    accepts: Callable[[str], object] = split
    numeric: bool = False


def _numeric(help: str, expects: str, test: Callable[[float], bool]) -> KnownKey:
    def accepts(text: str) -> bool:
        value = number(text)
        return value is not None and abs(value) <= MAX_NUMBER and test(value)

    return KnownKey(f"{help} Where aggregates disagree, the smallest wins.", expects, accepts, numeric=True)


def _cap(help: str) -> KnownKey:
    return _numeric(help, f"a whole number from 0 to {MAX_NUMBER:,}", lambda value: value >= 0 and value.is_integer())


KNOWN_KEYS = {
    ZONE: KnownKey(
        "The zone of these hosts. A host is in one zone.",
        "one name with no colon or comma",
        lambda text: text and not {":", ","} & set(text),
    ),
    PROJECTS_PREFIX: KnownKey("Only these projects, by name or id, may use the hosts. The key may have any suffix."),
    TRAIT_PREFIX: KnownKey(
        "With a trait's name after the colon: only flavors and images that require the trait may use the hosts.",
        "the word 'required'",
        lambda text: text == "required",
    ),
    FLAVORS: KnownKey("Only these flavors may use the hosts."),
    IMAGES: KnownKey("The hosts run only these images, and the images run only on such hosts."),
    POLICY: KnownKey(
        "Prefer empty hosts (spread, the default) or full ones (pack). Where aggregates disagree, pack wins.",
        "'spread' or 'pack'",
        lambda text: text in ("spread", "pack"),
    ),
    MIGRATION_POOL: KnownKey("Live moves stay among hosts that share one of these values."),
    HOT_PERCENT: _numeric(
        f"The measured load above which a host is hot; {DEFAULT_HOT_PERCENT:g} by default.",
        "a number from 20 to 200",
        lambda value: 20 <= value <= 200,
    ),
    LOAD_MOVES: KnownKey(
        "Moorage moves guests off this aggregate's hot hosts by itself, up to this many an hour.",
        "a whole number from 0 to 1000",
        lambda text: text.isascii() and text.isdecimal() and len(text) <= 4 and int(text) <= 1000,
    ),
    RESERVE: KnownKey(
        "Keeps room for the loss of this many of these hosts or, given a key such as rack, of any one rack.",
        f"a number of hosts from 0 to {MAX_RESERVED_HOSTS:,}, or one metadata key such as rack",
        reserve_terms,
    ),
    MAX_GUESTS: _cap("The most requests that a host may hold."),
    MAX_BUSY: _cap("The most deploys and moves that may be under way on a host."),
    **{
        key: _numeric(
            f"Replaces the hosts' own overcommit ratio for {resource_class}.",
            f"a number above 0 and up to {MAX_NUMBER:,}",
            lambda value: value > 0,
        )
        for resource_class, key in RATIOS.items()
    },
    **{
        multiplier_key(weigher): _numeric(
            f"How much {weigher.replace('_', ' ')} counts in a host's score; {default:g} by default.",
            f"a number between -{MAX_NUMBER:,} and {MAX_NUMBER:,}",
            lambda value: True,
        )
        for weigher, default in MULTIPLIERS.items()
    },
}


def known_key(key: str) -> KnownKey | None:
    for prefix in (PROJECTS_PREFIX, TRAIT_PREFIX):
        if key.startswith(prefix):
            return KNOWN_KEYS[prefix]
    return KNOWN_KEYS.get(key)


_OTHER_WORDS = {
    **dict.fromkeys(["zone", "az"], ZONE),
    **dict.fromkeys(["tenant_id", "project_id", "filter_project_id"], PROJECTS_PREFIX),
    **dict.fromkeys(["vcpu_allocation_ratio", "cpu_ratio"], RATIOS["VCPU"]),
    **dict.fromkeys(["memory_allocation_ratio", "ram_ratio"], RATIOS["MEMORY_MB"]),
    **dict.fromkeys(["flavor", "flavors"], FLAVORS),
}


def near_miss(key: str, among: Collection[str] = KNOWN_KEYS) -> str | None:
    """The key that this one was probably meant to be."""
    spellings = {**_OTHER_WORDS, **{each.casefold(): each for each in among}}
    close = difflib.get_close_matches(re.sub("[- ]", "_", key.casefold()), spellings, 1, cutoff=0.85)
    return spellings[close[0]] if close and spellings[close[0]] in among else None


def hints(keys: Iterable[str]) -> dict[str, str]:
    """For each key that has no meaning of its own, but looks like one that has."""
    meant = {key: near_miss(key) for key in keys if not known_key(key)}
    return {
        key: f"'{key}' is only matched by extra specs. Did you mean {other}?" for key, other in meant.items() if other
    }


def in_conflict(key: str, values: tuple[str, ...]) -> bool:
    """Whether a host's aggregates disagree on a key that can have only one value."""
    known = known_key(key)
    if known and known.numeric:
        return len(set(map(float, values))) > 1
    return key == POLICY and len(values) > 1


def validate(metadata: Mapping[str, str]) -> None:
    seen: dict[str, str] = {}
    for key, text in metadata.items():
        field = f"metadata.{key}"
        if (twin := seen.setdefault(key.casefold(), key)) != key:
            raise Invalid(f"The keys '{twin}' and '{key}' differ only in case. Keep one.", field=field)
        if key.startswith(TRAIT_PREFIX) and not SYMBOL.fullmatch(key.removeprefix(TRAIT_PREFIX)):
            raise Invalid(f"'{key}' must end in a trait's name, such as trait:CUSTOM_FAST.", field=field)
        if (known := known_key(key)) and not known.accepts(text):
            raise Invalid(f"{key} must be {known.expects}, not '{text}'.", field=field)
