"""Every difference between microversions, in one table. Whatever it does not list has been there since 1.0."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from scheduler.errors import HttpRefusal, Invalid

# route PATH, route METHOD PATH   is served
# query SUBJECT.NAME              is accepted in the query string
# body SUBJECT.NAME               is accepted in the body
# reply SUBJECT.NAME              is shown
# anything else                   is a behaviour, asked for by name with `Version.has`
ADDED: dict[int, list[str]] = {
    1: ["route resource_providers/{provider}/aggregates", "reply links.aggregates"],
    2: ["route resource_classes", "route resource_classes/{name}"],
    3: ["query providers.member_of"],
    4: ["query providers.resources"],
    5: ["route DELETE resource_providers/{provider}/inventories"],
    6: ["route traits", "route traits/{name}", "route resource_providers/{provider}/traits", "reply links.traits"],
    7: ["PUT creates a class instead of renaming it"],
    8: ["body consumer.project_id", "body consumer.user_id"],
    9: ["route usages"],
    10: ["route allocation_candidates"],
    11: ["reply links.allocations"],
    12: ["allocations keyed by provider", "reply consumer.project_id", "reply consumer.user_id"],
    13: ["route allocations"],
    14: [
        "query providers.in_tree",
        "body provider.parent_provider_uuid",
        "reply provider.parent_provider_uuid",
        "reply provider.root_provider_uuid",
    ],
    15: ["cache headers"],
    16: ["query candidates.limit"],
    17: ["query candidates.required", "reply summary.traits"],
    18: ["query providers.required"],
    19: ["aggregates under the generation", "reply aggregates.resource_provider_generation"],
    20: ["a new provider is returned"],
    21: ["query candidates.member_of"],
    22: ["forbidden traits"],
    23: ["reply error.code"],
    24: ["repeated member_of"],
    25: ["numbered groups", "query candidates.group_policy"],
    26: ["inventory with no capacity"],
    27: ["every class in summaries"],
    28: ["body consumer.consumer_generation", "reply consumer.consumer_generation", "PUT of no allocations"],
    29: ["nested candidates", "reply summary.parent_provider_uuid", "reply summary.root_provider_uuid"],
    30: ["route reshaper"],
    31: ["query candidates.in_tree"],
    32: ["forbidden aggregates"],
    33: ["named groups"],
    34: ["body consumer.mappings", "reply candidate.mappings"],
    35: ["query candidates.root_required"],
    36: ["query candidates.same_subtree", "groups without resources"],
    37: ["changing a parent"],
    38: ["body consumer.consumer_type", "reply consumer.consumer_type", "query usages.consumer_type", "usage by type"],
    39: ["any-of traits"],
}
SINCE = {change: minor for minor, changes in ADDED.items() for change in changes}


@dataclass(frozen=True)
class Version:
    minor: int

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def has(self, behaviour: str) -> bool:
        return self.minor >= SINCE[behaviour]

    def knows(self, item: str) -> bool:
        """Whether a route, parameter or field that the newest version has is in this one too."""
        return self.minor >= SINCE.get(item, 0)

    def require(self, change: str, label: str) -> None:
        if not self.knows(change):
            raise Invalid(self.too_old_for(change, label))

    def too_old_for(self, change: str, label: str) -> str:
        return f"{label} needs microversion 1.{SINCE[change]}, and this call uses {self}."

    def shown(self, subject: str, fields: dict[str, Any]) -> dict[str, Any]:
        """The part of a reply that this version shows."""
        return {name: value for name, value in fields.items() if self.knows(f"reply {subject}.{name}")}


OLDEST, NEWEST = Version(0), Version(max(ADDED))


@lru_cache(64)
def negotiate(header: str) -> Version:
    """Read `OpenStack-API-Version`, which may name versions of several services. The last of ours counts."""
    entries = (entry.split(None, 1) for entry in header.split(","))
    wanted = [entry[1].strip() for entry in entries if len(entry) == 2 and entry[0].lower() == "placement"]
    if not wanted:
        return OLDEST
    if wanted[-1] == "latest":
        return NEWEST
    number = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", wanted[-1])
    if not number:
        raise Invalid(f"{wanted[-1]!r} is not a microversion. Send a number such as {NEWEST}, or 'latest'.")
    if int(number[1]) != 1 or int(number[2]) > NEWEST.minor:
        raise HttpRefusal(
            406,
            f"Microversion {wanted[-1]} is not served. The range is {OLDEST} to {NEWEST}.",
            fields={"min_version": str(OLDEST), "max_version": str(NEWEST)},
        )
    return Version(int(number[2]))
