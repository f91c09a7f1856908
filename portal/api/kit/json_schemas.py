"""JSON Schemas of input models and TypedDicts, written for people who generate clients from them."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

_WITH_FIELD_NOTES = ConfigDict(use_attribute_docstrings=True)


def of_types(types: Sequence[tuple[Any, JsonSchemaMode]]) -> tuple[list[JsonSchemaValue], dict[str, Any]]:
    """A schema for each type, and the components that they refer to. One pass keeps like-named types apart."""
    distinct = dict.fromkeys(types)
    schemas, shared = TypeAdapter.json_schemas(
        # A TypedDict takes a config only from a type around it.
        [(type, mode, TypeAdapter(list[type], config=_WITH_FIELD_NOTES)) for type, mode in distinct],  # type: ignore[valid-type]
        ref_template="#/components/schemas/{model}",
        schema_generator=_Generator,
    )
    # Client generators name their classes by title, and every Page[...] would have the same one.
    components = {name: schema | {"title": name} for name, schema in shared["$defs"].items()}
    return [schemas[each]["items"] for each in types], components


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return re.sub(r"\W+", "_", name).strip("_")

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        result = super().model_schema(schema)
        # In an edit, a field that is left out keeps its value. A client that sent the default would overwrite it.
        is_edit = schema["cls"].__name__.endswith("Change")
        for field in result.get("properties", {}).values():
            if is_edit or field.get("default") in (None, "", [], {}):
                field.pop("default", None)
        return result
