"""The OpenAPI schema. drf-spectacular finds the routes; their inputs and views give the types."""

import inspect
import re
from functools import cache
from typing import Annotated, Any

import django_filters
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from pydantic import Field
from pydantic.json_schema import JsonSchemaMode

from portal.api.kit import json_schemas, paging
from portal.api.kit.dry_runs import WithImpact
from portal.api.kit.problems import Problem
from portal.api.kit.shapes import File, Page, Shape
from portal.api.kit.wire import encode
from scheduler.actions.accounting.idempotency import MAX_KEY_LENGTH
from scheduler.actors import COMMAND_LINE
from scheduler.files import CONTENT_TYPES

PREFIX = "/api/v1/"
_SUMMARIES = {
    "list": "List {}",
    "create": "Create one",
    "retrieve": "Read one",
    "partial_update": "Change the fields that are given",
    "destroy": "Delete one",
}
_EXPLAINED = {
    "reference": "An id, or else a name.",
    "dry_run": "Return what this would do, and change nothing.",
    "Idempotency-Key": "A repeat with the same key and body gets the first reply, and does nothing.",
    "If-Match": "The object's ETag. A stale one gives 412.",
    "cursor": "Follow `next` rather than building this.",
    "q": "Part of the name, in any case.",
}
EXAMPLES: dict[str, dict[str, Any]] = {
    "NewHost": {"name": "node-1", "inventory": {"VCPU": {"total": 64, "allocation_ratio": 4}, "MEMORY_MB": 262144}},
    "NewAggregate": {"name": "fast", "metadata": {"availability_zone": "east", "disk": "ssd"}, "hosts": ["node-1"]},
    "NewFlavor": {"name": "small", "resources": {"VCPU": 2, "MEMORY_MB": 4096}, "extra_specs": {"disk": "ssd"}},
    "NewProject": {"name": "shop", "quota": {"requests": 10, "VCPU": 40}},
    "NewRequest": {"name": "web-1", "flavor": "small"},
}
_SECURITY = {"token": {"type": "http", "scheme": "bearer", "description": "From `moorage token USER`, or the portal."}}


class Operations(AutoSchema):
    def get_operation(self, path: str, path_regex: str, path_prefix: str, method: str, registry: Any) -> dict[str, Any]:
        view: Any = self.view
        self.wanted = vars(registry).setdefault("wanted", [])
        action = getattr(view, "action", None) or method.lower()
        handler, route = getattr(view, action), path.removeprefix(PREFIX).strip("/").split("/")
        declared = getattr(handler, "shapes", {})
        shape = declared.get(method) or declared.get("") or _standard_shape(view, action)
        description = inspect.cleandoc(handler.__doc__ or "")
        words = [part.replace("-", "_") for part in route if not part.startswith("{")]
        standard_id = "_".join([*words, action if action in _SUMMARIES else method.lower()])
        first_sentence = re.split(r"\.\s", description)[0].rstrip(".")
        operation = {
            "operationId": getattr(view, "operation_id", standard_id),
            "tags": [route[0]],
            "summary": first_sentence or _SUMMARIES.get(action, action).format(" ".join(words)),
            "description": description,
            "parameters": self._parameters(view, action, method, path, shape or Shape()),
            "responses": self._responses(shape),
        }
        if action == "destroy" and getattr(view, "has_impact", False):
            warning = {"description": "A dry run that warns.", "content": self._content(WithImpact, "serialization")}
            operation["responses"] = {"200": warning} | self._responses(shape)
        if shape and shape.takes:
            operation["requestBody"] = {"required": True, "content": self._content(shape.takes, "validation")}
        return operation

    def _schema(self, type: Any, mode: JsonSchemaMode = "validation") -> dict[str, Any]:
        """Empty until `add_components` has seen every type."""
        self.wanted.append((type, mode, {}))
        return self.wanted[-1][2]

    def _content(self, type: Any, mode: JsonSchemaMode) -> dict[str, Any]:
        if type is File:
            # Client generators know files by the first of these types alone. An import goes by the content.
            media = ["application/octet-stream", *(each.partition(";")[0] for each in CONTENT_TYPES.values())]
            content = {each: {"schema": {"type": "string", "format": "binary"}} for each in media}
            return content | {"application/json": {"schema": {}}} if mode == "serialization" else content
        return {"application/json": {"schema": self._schema(type, mode)}}

    def _responses(self, shape: Shape | None) -> dict[str, Any]:
        problem = {"application/problem+json": {"schema": self._schema(Problem, "serialization")}}
        done: dict[str, Any] = {"description": "Done."}
        if shape and shape.gives:
            done["content"] = self._content(shape.gives, "serialization")
        return {
            str(shape.status) if shape else "2XX": done,
            "4XX": {"description": "Refused. Nothing changed.", "content": problem},
            "503": {"description": "Busy, or the database is away. Retry after `Retry-After`.", "content": problem},
        }

    def _parameters(self, view: Any, action: str, method: str, path: str, shape: Shape) -> list[dict[str, Any]]:
        in_path = [part.strip("{}") for part in path.split("/") if part.startswith("{")]
        types: dict[str, Any] = dict.fromkeys(in_path, str)
        headers: dict[str, Any] = {}
        if in_path and getattr(view, "named_within_project", False):
            types["project"] = str
        if method != "GET" and shape.writes:
            types["dry_run"] = bool
            if method == "POST":
                headers["Idempotency-Key"] = Annotated[str, Field(max_length=MAX_KEY_LENGTH)]
            if "reference" in in_path:
                headers["If-Match"] = str
        found = [_filter_parameter(*each) for each in _filters(view).items()] if action == "list" else []
        for marked, type in (types | dict(shape.parameters) | headers).items():
            name = marked.rstrip("!")
            place = "path" if name in in_path else "header" if name in headers else "query"
            required = place == "path" or name != marked
            found.append({"name": name, "in": place, "required": required, "schema": self._schema(type)})
        return [
            each | ({"description": _EXPLAINED[each["name"]]} if each["name"] in _EXPLAINED else {}) for each in found
        ]


def _standard_shape(view: Any, action: str) -> Shape | None:
    if not hasattr(view, "view"):
        return None
    item = view.view
    return {
        "list": Shape(Page[item], parameters={"limit": paging.Limit, "cursor": str}),  # type: ignore[valid-type]
        "retrieve": Shape(item),
        "create": Shape(item, getattr(view, "create_input", None), 201),
        "partial_update": Shape(item, getattr(view, "update_input", None)),
        "destroy": Shape(status=204),
    }.get(action)


def _filters(view: Any) -> dict[str, Any]:
    queries = getattr(view, "queries", None)
    if queries is None:
        return {}
    return (queries.filters_for(COMMAND_LINE) if hasattr(queries, "filters_for") else queries.Filters).base_filters


def _filter_parameter(name: str, filter: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string"}
    if choices := [value for value, _ in filter.extra.get("choices", ()) if value]:
        schema["enum"] = choices
    if isinstance(filter, django_filters.MultipleChoiceFilter):
        schema = {"type": "array", "items": schema}
    return {"name": name, "in": "query", "required": False, "schema": schema}


def add_components(result: dict[str, Any], generator: SchemaGenerator, **unused: Any) -> dict[str, Any]:
    wanted = vars(generator.registry)["wanted"]
    schemas, components = json_schemas.of_types([(type, mode) for type, mode, _ in wanted])
    for (_, _, empty), schema in zip(wanted, schemas, strict=True):
        empty.update(schema)
    for name, example in EXAMPLES.items():
        components[name]["examples"] = [example]
    return result | {"components": {"schemas": components, "securitySchemes": _SECURITY}, "security": [{"token": []}]}


@cache
def _document() -> bytes:
    return encode(SchemaGenerator().get_schema(public=True))


@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    """Open to all: it describes the software, and nothing that is stored."""
    return HttpResponse(_document(), "application/json")
