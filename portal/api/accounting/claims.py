from portal.api.kit.resources import Listed
from scheduler.queries.accounting import claims


class Claims(Listed):
    queries, view = claims, claims.ClaimView
    ordering = ("id",)
