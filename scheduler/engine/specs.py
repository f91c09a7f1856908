"""Turns amounts and extra specs into what the engine tests. Parsing is also how they are checked when saved."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from scheduler.engine import operators
from scheduler.engine.hardware.profiles import Profile
from scheduler.engine.metadata import SYMBOL
from scheduler.engine.operators import Match
from scheduler.engine.query import Part, Query
from scheduler.engine.records import MAX_AMOUNT
from scheduler.errors import Invalid

METADATA_SCOPE = "aggregate_instance_extra_specs:"
FACT_SCOPE = "capabilities:"
GROUP_POLICY = "group_policy"
# Nova's own keys that have no scope. Any other such key tests metadata.
_UNSCOPED = (GROUP_POLICY, "hide_hypervisor_id")
_GROUPED = re.compile(r"(resources|trait)([a-zA-Z0-9_-]{0,64}):(.*)")


@dataclass(frozen=True, slots=True)
class Specs:
    query: Query
    metadata: tuple[tuple[str, Match], ...] = ()
    facts: tuple[tuple[str, Match], ...] = ()
    inert: tuple[str, ...] = ()
    """Keys that are passed to the host, and have no effect on placement or on what Moorage's drivers make."""
    refusal: tuple[str, str] | None = None
    """A key and what is wrong with it, for specs that can be read but may not be saved."""
    profile: Profile | None = None

    @property
    def required_traits(self) -> frozenset[str]:
        parts = [choices for part in self.query.parts for choices in part.required]
        return frozenset().union(*parts, *self.query.root_required)


def sized_class(key: str) -> str | None:
    """The resource class whose amount this spec sets, if it sets one."""
    grouped = _GROUPED.fullmatch(key)
    return grouped[3] if grouped and grouped[1] == "resources" else None


def metadata_key(key: str) -> str | None:
    """The aggregate metadata key that this spec tests, if it tests one."""
    if key.startswith(METADATA_SCOPE):
        return key.removeprefix(METADATA_SCOPE)
    return key if ":" not in key and key not in _UNSCOPED else None


def is_inert(key: str) -> bool:
    return not (_GROUPED.fullmatch(key) or key == GROUP_POLICY or key.startswith(FACT_SCOPE) or metadata_key(key))


def parse(resources: Mapping[str, int], extra_specs: Mapping[str, str]) -> Specs:
    parser = _Parser(resources)
    for key, text in sorted(extra_specs.items()):
        try:
            parser.read(key, text)
        except Invalid as refusal:
            raise Invalid(f"{key}: {refusal.message}", field=f"extra_specs.{key}") from None
    return parser.finish()


class _Parser:
    def __init__(self, resources: Mapping[str, int]) -> None:
        self.amounts: dict[str, dict[str, int]] = defaultdict(dict, {"": dict(resources)})
        self.traits: dict[str, dict[str, str]] = defaultdict(dict)
        self.metadata: list[tuple[str, Match]] = []
        self.facts: list[tuple[str, Match]] = []
        self.inert: list[str] = []
        self.isolate = False

    def read(self, key: str, text: str) -> None:
        if key in (METADATA_SCOPE, FACT_SCOPE):
            raise Invalid("Name the key to test after the colon.")
        if is_inert(key):
            self.inert.append(key)
        elif grouped := _GROUPED.fullmatch(key):
            self._read_grouped(grouped[1], grouped[2], grouped[3], text)
        elif key == GROUP_POLICY:
            if text not in ("none", "isolate"):
                raise Invalid(f"Must be 'none' or 'isolate', not '{text}'.")
            self.isolate = text == "isolate"
        elif key.startswith(FACT_SCOPE):
            self.facts.append((key.removeprefix(FACT_SCOPE), operators.parse(text)))
        elif tested := metadata_key(key):
            self.metadata.append((tested, operators.parse(text)))

    def _read_grouped(self, scope: str, suffix: str, name: str, text: str) -> None:
        if not SYMBOL.fullmatch(name):
            raise Invalid("The name after the colon may hold only A-Z, 0-9 and _.")
        if scope == "trait":
            if text not in ("required", "forbidden"):
                raise Invalid(f"Must be 'required' or 'forbidden', not '{text}'.")
            self.traits[suffix][name] = text
        elif text.isascii() and text.isdigit() and int(text) <= MAX_AMOUNT:
            self.amounts[suffix][name] = int(text)
        else:
            raise Invalid(f"Must be a whole number from 0 to {MAX_AMOUNT}, not '{text}'.")

    def finish(self) -> Specs:
        parts = {suffix: self._part(suffix) for suffix in sorted({*self.amounts, *self.traits})}
        for suffix, part in parts.items():
            if suffix and not part.resources and self.traits[suffix]:
                key = f"trait{suffix}:{min(self.traits[suffix])}"
                message = f"{key} belongs to a group with no amount. Add resources{suffix}:CLASS."
                raise Invalid(message, field=f"extra_specs.{key}")
        sized = tuple(part for part in parts.values() if part.resources)
        # With no plain amounts there is no provider for plain traits to sit on but the host itself.
        on_root = Part() if parts[""].resources else parts[""]
        query = Query(sized, self.isolate, root_required=on_root.required, root_forbidden=on_root.forbidden)
        return Specs(query, tuple(self.metadata), tuple(self.facts), tuple(self.inert))

    def _part(self, suffix: str) -> Part:
        traits = sorted(self.traits[suffix].items())
        return Part(
            suffix,
            tuple(sorted((name, amount) for name, amount in self.amounts[suffix].items() if amount)),
            required=tuple(frozenset([name]) for name, wish in traits if wish == "required"),
            forbidden=frozenset(name for name, wish in traits if wish == "forbidden"),
        )
