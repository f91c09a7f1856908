"""What a route takes and gives, for the OpenAPI schema. The standard routes of a collection need no `@shape`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from typing_extensions import TypedDict

from scheduler.inputs import Input

Item = TypeVar("Item")
Handler = TypeVar("Handler", bound=Callable[..., Any])


class Results(TypedDict, Generic[Item]):
    results: list[Item]


class Page(Results[Item]):
    next: str | None
    """The URL of the next page."""


class File:
    """Stands for a body that is a file in one of the import and export formats."""


@dataclass(frozen=True)
class Shape:
    gives: Any = None
    takes: Any = None
    status: int = 200
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The type of each parameter in the path or the query. A trailing ! marks one that is required."""
    writes: bool = True
    """False for a POST that stores nothing."""


def shape(gives: Any = None, *, method: str = "", **fields: Any) -> Callable[[Handler], Handler]:
    """Repeat it with `method` where one handler serves several methods."""

    def decorate(handler: Handler) -> Handler:
        vars(handler).setdefault("shapes", {})[method] = Shape(gives, **fields)
        return handler

    return decorate


def fields_of(model: type[Input]) -> dict[str, Any]:
    """The `parameters` of a route that parses its query with this model."""
    return {name + "!" * each.is_required(): each.rebuild_annotation() for name, each in model.model_fields.items()}
