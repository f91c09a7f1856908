"""The JSON bodies that clients send. Types are strict and unknown fields are refused, as in Placement."""

import re
from typing import Annotated, Any, ClassVar, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    StringConstraints,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from portal.placement.versions import Version
from scheduler.engine import records
from scheduler.engine.records import MAX_AMOUNT

MAX_RATIO = 3.40282e38
# Stands for the project and user of an allocation written at a microversion that sends neither.
NOBODY = str(UUID(int=0))
UNTYPED = "unknown"

_UUID = re.compile(r"(urn:)?(uuid:)?\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\}?")


def to_uuid(text: object) -> UUID | None:
    return UUID(text) if isinstance(text, str) and _UUID.fullmatch(text) else None


def _uuid(text: object) -> UUID:
    if (found := to_uuid(text)) is None:
        raise ValueError("Input should be a UUID")
    return found


def _whole(number: object) -> object:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("Input should hold no NUL character")
    return text


def _each_once(given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Two spellings of one UUID are a repeat too."""
    parsed = validate(given)
    if len(set(parsed)) != len(given):
        raise ValueError("Input should name each UUID once")
    return parsed


Id = Annotated[UUID, BeforeValidator(_uuid)]
Integer = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=MAX_AMOUNT), BeforeValidator(_whole)]
Text = Annotated[str, StringConstraints(min_length=1, max_length=255), AfterValidator(_storable)]
Symbol = Annotated[str, StringConstraints(pattern=r"^[A-Z0-9_]+$", max_length=255)]
Resources = Annotated[dict[Symbol, Annotated[int, Field(ge=1), BeforeValidator(_whole)]], Field(min_length=1)]
EachOnce = WrapValidator(_each_once)


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)
    # The name under which the table of versions lists this body's later fields.
    subject: ClassVar[str] = ""
    # Later fields that must be sent by the versions that have them.
    needed: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _fits_version(self, info: ValidationInfo) -> Self:
        version = _version(info)
        for name in self.model_fields_set:
            version.require(f"body {self.subject}.{name}", f"The field {name!r}")
        for name in self.needed:
            if name not in self.model_fields_set and version.knows(f"body {self.subject}.{name}"):
                raise ValueError(f"The field {name!r} is required")
        return self


def _version(info: ValidationInfo) -> Version:
    assert isinstance(info.context, Version)
    return info.context


class ProviderChange(Body):
    subject = "provider"
    name: Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(_storable)]
    parent_provider_uuid: Id | None = None


class NewProvider(ProviderChange):
    uuid: Annotated[UUID | None, BeforeValidator(_uuid)] = None


class Inventory(Body):
    total: Count
    reserved: Annotated[int, Field(ge=0, le=MAX_AMOUNT), BeforeValidator(_whole)] = 0
    min_unit: Count = 1
    max_unit: Count = MAX_AMOUNT
    step_size: Count = 1
    allocation_ratio: Annotated[float, Field(ge=0, le=MAX_RATIO)] = 1.0
    # Clients may write back what they read. Only a PUT of one inventory checks it.
    resource_provider_generation: Integer | None = None

    def record(self) -> records.Inventory:
        numbers = self.total, self.reserved, self.allocation_ratio, self.min_unit, self.max_unit, self.step_size
        return records.Inventory(*numbers)


class NewInventory(Inventory):
    resource_class: Symbol


class InventoryChange(Inventory):
    resource_provider_generation: Integer


class Inventories(Body):
    inventories: dict[Symbol, Inventory]
    resource_provider_generation: Integer


class Traits(Body):
    traits: list[Text]
    resource_provider_generation: Integer


class Aggregates(Body):
    aggregates: Annotated[list[Id], EachOnce]
    resource_provider_generation: Integer | None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_list(cls, given: Any, info: ValidationInfo) -> Any:
        if not _version(info).has("aggregates under the generation"):
            return {"aggregates": given, "resource_provider_generation": None}
        if isinstance(given, dict) and given.get("resource_provider_generation") is None:
            raise ValueError("The field 'resource_provider_generation' is required")
        return given


class ResourceClass(Body):
    name: Text


class Allocation(Body):
    resources: Resources
    # As with inventory, for clients that write back what they read.
    generation: Integer | None = None


class _ProviderReference(Body):
    uuid: Id


class _ListedAllocation(Body):
    resource_provider: _ProviderReference
    resources: Resources


class _ListedAllocations(Body):
    allocations: list[_ListedAllocation]


class Consumer(Body):
    subject = "consumer"
    needed = ("project_id", "user_id", "consumer_generation", "consumer_type")
    allocations: Annotated[dict[Id, Allocation], EachOnce]
    project_id: Text = NOBODY
    user_id: Text = NOBODY
    consumer_generation: Integer | None = None
    consumer_type: Symbol = ""
    mappings: Annotated[dict[str, Annotated[list[Id], Field(min_length=1)]], Field(min_length=1)] = {}

    def allocation(self) -> records.Allocation:
        return {str(provider_id): held.resources for provider_id, held in self.allocations.items()}


class OneConsumer(Consumer):
    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, given: Any, info: ValidationInfo) -> Any:
        if _version(info).has("allocations keyed by provider") or not isinstance(given, dict):
            return given
        listed = _ListedAllocations.model_validate({"allocations": given.get("allocations")}, context=info.context)
        keyed = {str(item.resource_provider.uuid): {"resources": item.resources} for item in listed.allocations}
        return {**given, "allocations": keyed}

    @model_validator(mode="after")
    def _holds_something(self, info: ValidationInfo) -> Self:
        if not self.allocations:
            _version(info).require("PUT of no allocations", "An empty 'allocations'")
        return self


class Consumers(RootModel[Annotated[dict[Id, Consumer], Field(min_length=1), EachOnce]]):
    model_config = ConfigDict(strict=True)


class Reshape(Body):
    inventories: Annotated[dict[Id, Inventories], Field(min_length=1), EachOnce]
    allocations: Annotated[dict[Id, Consumer], EachOnce]
