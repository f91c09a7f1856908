"""Reads JSON, JSON Lines and YAML."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

import yaml

from scheduler.errors import TooLarge
from scheduler.files import limits
from scheduler.files.columns import NAME, find_column
from scheduler.files.table import Row, Table, bad_file, check_limit, shorten

_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"The file nests more than {limits.MAX_NESTING} levels deep, which is the limit. Nothing was imported."


def read_json(kind: str, text: str) -> Table:
    check_limit(text.count(",") + text.count("{") + text.count("["), limits.MAX_CELLS, "values")
    # Decimal keeps 1.10 as it was written, which matters for a version in metadata.
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=Decimal, parse_constant=str)
    documents: list[object] = []
    position = 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            document, position = decoder.raw_decode(text, space.end())
            documents.append(document)
            check_limit(len(documents), limits.MAX_ROWS, "rows")
    except json.JSONDecodeError as error:
        hint = " JSON allows no comments, single quotes or commas before a closing bracket."
        cause = "It ends too soon." if error.pos >= len(text.rstrip()) else f"{error.msg}.{hint}"
        raise bad_file(f"The JSON is broken at line {error.lineno}, character {error.colno}. {cause}") from None
    except RecursionError:
        raise TooLarge(_TOO_DEEP) from None
    except (ValueError, InvalidOperation):
        raise bad_file("The JSON holds a number that is too long.") from None
    _check_nesting(documents)
    return to_table("JSON", kind, documents)


def read_yaml(kind: str, text: str) -> Table:
    return to_table("YAML", kind, yaml_documents(text))


def yaml_documents(text: str) -> list[object]:
    try:
        documents = list(_build(yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise TooLarge(_TOO_DEEP) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise bad_file(
            f"The YAML is broken at line {line}: {error.problem}. "
            "Indent with spaces, and put quotes around a value that starts with a symbol, such as '>= 4'."
        ) from None
    except yaml.YAMLError:
        raise bad_file("The YAML holds a control character. Remove it.") from None
    _check_nesting(documents)
    return documents


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                owner = f' in "{shorten(mapping["name"])}"' if isinstance(mapping.get("name"), str) else ""
                raise bad_file(f'The key "{shorten(key)}" is given twice{owner}. Remove one.')
            seen.add(key)
    return mapping


def _check_nesting(documents: list[object]) -> None:
    level = documents
    for _ in range(limits.MAX_NESTING):
        containers = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        )
        level = [child for container in containers for child in container if isinstance(child, dict | list)]
    if level:
        raise TooLarge(_TOO_DEEP)


@dataclass
class _Open:
    """A list or mapping that is being read, with the totals at its start."""

    is_mapping: bool
    anchor: str | None
    values_before: int
    characters_before: int
    items: list[object] = field(default_factory=list)


def _build(events: Iterable[yaml.Event]) -> Iterator[object]:
    """Builds from parser events, to stop at a limit before expanding anything and to keep `no` and `1.10` as text.

    PyYAML's loader has no limits, lets a key be given twice, and needs seven times the time and memory.
    """
    stack: list[_Open] = []
    anchors: dict[str | None, tuple[object, int, int]] = {}
    values = characters = 0
    for event in events:
        value: object
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(isinstance(event, yaml.MappingStartEvent), event.anchor, values, characters))
            if len(stack) > limits.MAX_NESTING:
                raise TooLarge(_TOO_DEEP)
            continue
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in ("", "~", "null", "Null", "NULL") else event.value
            values, characters = values + 1, characters + len(event.value)
            anchors[event.anchor] = (value, 1, len(event.value))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            value = _mapping(done.items) if done.is_mapping else done.items
            values += 1
            anchors[done.anchor] = (value, values - done.values_before, characters - done.characters_before)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise bad_file(f"The alias *{shorten(event.anchor)} has no finished anchor above it.")
            value, more_values, more_characters = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
        else:
            continue
        check_limit(values, limits.MAX_CELLS, "values with its aliases expanded")
        check_limit(characters, limits.MAX_BYTES, "characters with its aliases expanded")
        if stack:
            stack[-1].items.append(value)
        elif value is not None:
            yield value


def _mapping(items: list[object]) -> dict[str, object]:
    merged: dict[str, object] = {}
    own = []
    for key, value in zip(items[0::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise bad_file("A YAML key is empty, or is a list or a mapping. Keys must be text.")
        sources = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(source, dict) for source in sources):
            for source in reversed(sources):
                merged.update(source)
        else:
            own.append((key, value))
    return merged | _unique(own)


def to_table(format: str, kind: str, documents: list[object]) -> Table:
    table = Table(format, [], [], decimal_mark=".")
    headers: dict[str, object] = {}
    items = (item for document in documents for item in _items(kind, document, table.notes))
    for number, item in enumerate(items, start=1):
        check_limit(number, limits.MAX_ROWS, "rows")
        if not isinstance(item, dict):
            raise bad_file(f'Each item must be a mapping such as {{"name": "a"}}, not "{shorten(item)}".', row=number)
        table.rows.append(Row(number, item))
        headers |= item
        check_limit(len(headers), limits.MAX_COLUMNS, "columns")
    table.headers = list(headers)
    return table


def _items(kind: str, document: object, notes: list[str]) -> list[object]:
    """The rows of a list, of one object, of a wrapper such as {"hosts": [...]}, or of a mapping by name."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or any(_is_name(kind, key, value) for key, value in document.items()):
        return [document]
    for key, value in document.items():
        if key.lower() in (kind, "results") and isinstance(value, list | dict):
            if document.get("next"):
                notes.append("The file is one page of a longer list.")
            return _items(kind, value, notes)
    if document and all(isinstance(value, dict) for value in document.values()):
        return [{"name": name, **value} for name, value in document.items()]
    raise bad_file(f'Give a list of {kind}, each with a name. The file has the keys "{shorten(", ".join(document))}".')


def _is_name(kind: str, key: str, value: object) -> bool:
    return find_column(kind, key) == NAME and not isinstance(value, dict | list)
