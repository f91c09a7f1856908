from types import SimpleNamespace
from typing import Annotated
from uuid import UUID

from pydantic import Field

from scheduler.actions.accounting.ledger import Write
from scheduler.actions.catalog import resource_names
from scheduler.inputs import MAX_KEYS, Input, Line, Number, Symbol
from scheduler.queries.usage import prices

_AUDITED_AS = SimpleNamespace(id=UUID(int=0), name="prices")


class PriceChange(Input):
    currency: Annotated[Line, Field(max_length=16)] = ""
    prices: Annotated[dict[Symbol, Annotated[Number, Field(ge=0, le=1e9)]], Field(max_length=MAX_KEYS)] = {}
    """Of one unit of each class for an hour, so that of memory is for one MB. It replaces them all."""


def update(tx: Write, data: PriceChange) -> prices.PricesView:
    tx.actor.require_admin("set prices")
    resource_names.check_classes(data.prices, "prices")
    stored = prices.stored()
    before = prices.describe(stored)
    data.copy_to(stored, "currency", "prices")
    stored.save()
    tx.audit("prices", _AUDITED_AS, before, prices.describe(stored))
    return prices.describe(stored)
