"""JSON Schemas of input models and TypedDicts, written for people who generate clients from them."""

import ast
import inspect
import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue


def of_types(types: Sequence[tuple[Any, JsonSchemaMode]]) -> tuple[list[JsonSchemaValue], dict[str, Any]]:
    """A schema for each type, and the components that they refer to. One pass keeps like-named types apart."""
    schemas, shared = TypeAdapter.json_schemas(
        [(index, mode, TypeAdapter(type)) for index, (type, mode) in enumerate(types)],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Generator,
    )
    return [schemas[index, mode] for index, (_, mode) in enumerate(types)], shared.get("$defs", {})


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return re.sub(r"\W+", "_", name).strip("_")

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        result = _explained(super().model_schema(schema), schema["cls"])
        # In an edit, a field that is left out keeps its value. A client that sent the default would overwrite it.
        is_edit = schema["cls"].__name__.endswith("Change")
        for field in result.get("properties", {}).values():
            if is_edit or field.get("default") in (None, "", [], {}):
                field.pop("default", None)
        return result

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return _explained(super().typed_dict_schema(schema), schema["cls"])


def _explained(schema: JsonSchemaValue, cls: type) -> JsonSchemaValue:
    for name, text in _field_notes(cls).items():
        if name in schema.get("properties", {}):
            schema["properties"][name]["description"] = text
    return schema


def _field_notes(cls: Any) -> dict[str, str]:
    """The string under each field. Pydantic can read these too, but only at import, which would slow every start."""
    cls = getattr(cls, "__origin__", cls)
    if not getattr(cls, "__module__", "").startswith(("portal.", "scheduler.")):
        return {}
    notes: dict[str, str] = {}
    for base in getattr(cls, "__orig_bases__", cls.__bases__):
        notes |= _field_notes(base)
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                notes[name] = inspect.cleandoc(text)
    return notes
