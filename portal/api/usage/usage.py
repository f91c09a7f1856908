from typing import Any

from django.http import HttpResponse
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from portal.api.imports.imports import Format
from portal.api.kit.shapes import File, Results, fields_of, shape
from portal.api.kit.writing import Reply, actor_of, write
from portal.http.downloads import download
from scheduler.actions.usage import prices as price_actions
from scheduler.errors import Forbidden
from scheduler.files import write_table
from scheduler.inputs import parse
from scheduler.queries.usage import history, periods, prices, reports


def _given(request: Request) -> dict[str, Any]:
    return {name: value for name, value in request.query_params.items() if value}


class Usage(APIView):
    @shape(reports.UsageReport, parameters=fields_of(reports.Question))
    def get(self, request: Request) -> Response:
        """Resource-hours in a period. A tenant gets those of their projects."""
        report, after = reports.report(actor_of(request), parse(reports.Question, _given(request)))
        return Response(
            report | {"next": after and replace_query_param(request.build_absolute_uri(), "after", str(after))}
        )


class UsageExport(APIView):
    @shape(File, parameters=fields_of(reports.Question) | {"format": Format})
    def get(self, request: Request) -> HttpResponse:
        """The same report, whole, as a file."""
        given = _given(request)
        format = given.pop("format", "csv")
        content = write_table(*reports.table(actor_of(request), parse(reports.Question, given)), format)
        return download(content, "usage", format)


class UsageHistory(APIView):
    @shape(history.UsageHistory, parameters=fields_of(periods.Period))
    def get(self, request: Request) -> Response:
        """What was held during each of 60 steps of a period."""
        return Response(history.history(actor_of(request), parse(periods.Period, _given(request))))


class UsageTrends(APIView):
    @shape(Results[history.ClassTrend])
    def get(self, request: Request) -> Response:
        """When each class will run out at the current trend."""
        return Response({"results": history.trends(actor_of(request))})


class Prices(APIView):
    @shape(prices.PricesView)
    def get(self, request: Request) -> Response:
        """What an hour of each class costs."""
        if actor_of(request).host_id:
            raise Forbidden("An agent may not see this.")
        return Response(prices.describe(prices.stored()))

    @shape(prices.PricesView, takes=price_actions.PriceChange)
    def patch(self, request: Request) -> Response:
        """Set the prices. They apply to every report, of past periods too."""
        data = parse(price_actions.PriceChange, request.data)
        return write(request, lambda tx: Reply(price_actions.update(tx, data)))
