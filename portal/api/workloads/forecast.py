from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.api.kit.shapes import shape
from portal.api.kit.writing import actor_of
from scheduler.actions.workloads import forecast
from scheduler.inputs import parse


class Forecast(APIView):
    @shape(forecast.Forecast, takes=forecast.ForecastQuestion, writes=False)
    def post(self, request: Request) -> Response:
        """Whether `count` equal requests would fit now, and within quota. Nothing is stored."""
        return Response(forecast.forecast(actor_of(request), parse(forecast.ForecastQuestion, request.data)))
