from django.http import HttpResponse
from django.urls import path

from portal.pages.kit import Column, Filter, Listing, PageRequest, badges, fleet_viewers, list_view, page
from scheduler.models import Consumer
from scheduler.queries.accounting import claims


def _consumer(claim: claims.ClaimView) -> object:
    name = claim["request"] or claim["volume"]
    return badges.link(name, claim["consumer_kind"], claim["consumer"]) if name else claim["consumer"]


def _provider(claim: claims.ClaimView) -> object:
    name = claim["provider"]
    return badges.link(name, "pool" if claim["in_pool"] else "host") if name == claim["host"] else name


LISTING = Listing(
    "claim",
    claims,
    order="-id",
    columns=[
        Column("Consumer", _consumer, css="name"),
        Column("Kind", "consumer_kind"),
        Column("Project", "project"),
        Column("Provider", _provider),
        Column("Class", "resource_class", sort="resource_class"),
        Column(
            "Amount", lambda claim: badges.amount(claim["amount"], claim["resource_class"]), sort="amount", css="number"
        ),
        Column("Ends", "ends_at", sort="ends_at"),
    ],
    filters=[
        Filter("host", "Host", suggest="host"),
        Filter("consumer_kind", "Kind", Consumer.Kind.choices),
        Filter("resource_class", "Resource class"),
    ],
    empty="A claim appears when a request is placed, or when an outside service allocates through the Placement API.",
    live="*",
)


@page(fleet_viewers)
def claim_list(request: PageRequest) -> HttpResponse:
    return list_view(request, LISTING, context={"about": "Every amount that any consumer holds on any provider."})


routes = [path("claims/", claim_list, name="claims")]
