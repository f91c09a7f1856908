from collections.abc import Mapping

from typing_extensions import TypedDict

from scheduler.models import UsageSettings


class PricesView(TypedDict):
    currency: str
    prices: dict[str, float]


def stored() -> UsageSettings:
    return UsageSettings.objects.first() or UsageSettings(pk=1)


def describe(settings: UsageSettings) -> PricesView:
    return PricesView(currency=settings.currency, prices=settings.prices)


def cost(prices: Mapping[str, float], hours: Mapping[str, float]) -> float | None:
    return round(sum(prices.get(name, 0.0) * each for name, each in hours.items()), 6) if prices else None
