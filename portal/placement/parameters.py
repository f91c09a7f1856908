"""Query strings, read into the engine's terms."""

import re
from collections.abc import Collection
from urllib.parse import parse_qsl

from portal.placement.bodies import to_uuid
from portal.placement.errors import BAD_VALUE, DUPLICATE_KEY, MISSING_VALUE
from portal.placement.versions import Version
from scheduler.engine.query import Amounts, AnyOf, Part, Query
from scheduler.errors import Invalid

MAX_PARAMETERS = 1000
MAX_PIECES = 200

Parameters = dict[str, list[str]]
_GROUP_KEY = re.compile(r"(resources|required|member_of|in_tree)([a-zA-Z0-9_-]{0,64})")
_WHOLE_QUERY_KEYS = ("limit", "group_policy", "root_required", "same_subtree")


def split(query_string: str) -> Parameters:
    try:
        pairs = parse_qsl(query_string, keep_blank_values=True, errors="strict", max_num_fields=MAX_PARAMETERS)
    except ValueError:
        raise Invalid(f"The query string must be UTF-8, with at most {MAX_PARAMETERS:,} parameters.") from None
    parameters: Parameters = {}
    for name, value in pairs:
        if "\0" in value:
            raise Invalid(f"The parameter {name!r} holds a NUL character.")
        parameters.setdefault(name, []).append(value)
    return parameters


def check_names(names: Collection[str], subject: str, known: Collection[str], version: Version) -> None:
    for name in names:
        if name not in known:
            raise Invalid(f"There is no query parameter {name!r} here. The parameters are {', '.join(known)}.")
        version.require(f"query {subject}.{name}", f"The query parameter {name!r}")


def uuid(name: str, text: str) -> str:
    if (found := to_uuid(text.strip())) is None:
        raise Invalid(f"{name} takes a UUID, and {text!r} is not one.")
    return str(found)


def part(parameters: Parameters, suffix: str, version: Version) -> Part:
    """One request group. Where a parameter cannot be repeated, the last counts."""
    resources, required, member_of, in_tree = (
        parameters.get(name + suffix, []) for name in ("resources", "required", "member_of", "in_tree")
    )
    return Part(
        suffix,
        [_amounts(text) for text in resources][-1] if resources else (),
        *_traits(required if version.has("any-of traits") else required[-1:], version),
        *_aggregates(member_of, version),
        in_tree=uuid("in_tree", in_tree[-1]) if in_tree else None,
    )


def candidates_query(parameters: Parameters, version: Version) -> tuple[Query, int | None]:
    """The query and its limit."""
    group_keys = [match for name in parameters if (match := _GROUP_KEY.fullmatch(name))]
    names = (parameters.keys() - {match[0] for match in group_keys}) | {match[1] for match in group_keys}
    check_names(names, "candidates", ("resources", "required", "member_of", "in_tree", *_WHOLE_QUERY_KEYS), version)
    suffixes = list(dict.fromkeys(match[2] for match in group_keys))
    for suffix in filter(None, suffixes):
        kind = "numbered groups" if re.fullmatch(r"[1-9][0-9]*", suffix) else "named groups"
        version.require(kind, f"The group suffix {suffix!r}")

    limit, policy = _limit(parameters.get("limit", [])), _policy(parameters.get("group_policy", []))
    on_root = _root_traits(parameters.get("root_required", []), version)
    subtrees = tuple(frozenset(map(str.strip, text.split(","))) for text in parameters.get("same_subtree", []))
    parts = tuple(part(parameters, suffix, version) for suffix in suffixes)
    _check_groups(parts, subtrees, version)
    if policy is None and sum(map(bool, suffixes)) > 1:
        raise Invalid("With more than one suffixed group, group_policy must be given: none or isolate.")
    flat = not version.has("nested candidates")
    return Query(parts, policy == "isolate", *on_root, same_subtree=subtrees, one_per_tree=flat), limit


def _check_groups(parts: tuple[Part, ...], subtrees: tuple[frozenset[str], ...], version: Version) -> None:
    bare_allowed = version.has("groups without resources")
    in_subtrees = frozenset().union(*subtrees)
    if not any(each.resources for each in parts):
        raise Invalid("Some group must ask for resources.", code=MISSING_VALUE if bare_allowed else None)
    if strangers := in_subtrees - {each.suffix for each in parts if each.suffix}:
        raise Invalid(f"same_subtree names {min(strangers)!r}, which is not the suffix of a group.", code=BAD_VALUE)
    if sum(len(each.resources) or 1 for each in parts) > MAX_PIECES:
        raise Invalid(f"A query may ask for at most {MAX_PIECES} amounts over all its groups.", code=BAD_VALUE)
    for each in parts:
        if not each.resources and each.suffix not in in_subtrees:
            way_out = ", or name the group in same_subtree" if bare_allowed and each.suffix else ""
            raise Invalid(f"Give resources{each.suffix} too{way_out}.", code=BAD_VALUE if bare_allowed else None)
        _check_consistent(f"required{each.suffix}", each.required, each.forbidden)


def _check_consistent(
    name: str, required: tuple[AnyOf, ...], forbidden: frozenset[str], code: str | None = None
) -> None:
    for choices in required:
        if choices <= forbidden:
            raise Invalid(f"{name} both requires and forbids {', '.join(sorted(choices))}.", code=code)


def _amounts(text: str) -> Amounts:
    amounts = {}
    for item in text.split(","):
        name, _, amount = item.partition(":")
        if not re.fullmatch(r"\s*\+?0*[1-9][0-9]{0,17}\s*", amount) or len(amount) > 30:
            raise Invalid(f"{item!r} is not a class with a whole amount above 0. An example is VCPU:2,DISK_GB:20.")
        amounts[name] = int(amount)
    return tuple(amounts.items())


def _traits(values: list[str], version: Version) -> tuple[tuple[AnyOf, ...], frozenset[str]]:
    required: list[AnyOf] = []
    forbidden: set[str] = set()
    for text in values:
        names = [name.strip() for name in text.removeprefix("in:").split(",")]
        negated = {name.lstrip("!") for name in names if name.startswith("!")}
        if "" in names or "" in negated:
            raise Invalid(f"{text!r} has an empty trait name.")
        if negated:
            version.require("forbidden traits", "Forbidding a trait with '!'")
        if not text.startswith("in:"):
            required += [frozenset([name]) for name in names if not name.startswith("!")]
            forbidden |= negated
            continue
        version.require("any-of traits", "A choice of traits with 'in:'")
        if negated:
            raise Invalid(f"{text!r} forbids a trait inside 'in:'. Forbid it in a parameter of its own.")
        required.append(frozenset(names))
    return tuple(required), frozenset(forbidden)


def _root_traits(values: list[str], version: Version) -> tuple[tuple[AnyOf, ...], frozenset[str]]:
    if len(values) > 1:
        raise Invalid("root_required may be given only once.", code=DUPLICATE_KEY)
    if values and values[0].startswith("in:"):
        raise Invalid("root_required does not take 'in:'.")
    required, forbidden = _traits(values, version)
    _check_consistent("root_required", required, forbidden, BAD_VALUE)
    return required, forbidden


def _aggregates(values: list[str], version: Version) -> tuple[tuple[AnyOf, ...], frozenset[str]]:
    if len(values) > 1:
        version.require("repeated member_of", "Repeating member_of")
    required: list[AnyOf] = []
    forbidden: set[str] = set()
    for text in values:
        listed = text.removeprefix("!")
        if "," in listed and not listed.startswith("in:"):
            raise Invalid(f"Several aggregates in member_of need the prefix 'in:', which {text!r} lacks.")
        ids = frozenset(uuid("member_of", item) for item in listed.removeprefix("in:").split(","))
        if text.startswith("!"):
            version.require("forbidden aggregates", "Forbidding an aggregate with '!'")
            forbidden |= ids
        else:
            required.append(ids)
    return tuple(required), frozenset(forbidden)


def _limit(values: list[str]) -> int | None:
    for text in values:
        if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
            raise Invalid(f"limit takes a whole number above 0, and {text!r} is not one.")
    return int(values[0]) if values else None


def _policy(values: list[str]) -> str | None:
    for text in values:
        if text not in ("none", "isolate"):
            raise Invalid(f"group_policy is none or isolate, not {text!r}.")
    return values[0] if values else None
