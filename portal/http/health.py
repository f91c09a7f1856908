from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from portal.http import outages
from scheduler.queries.accounting import snapshots


@require_safe
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def ready(request: HttpRequest) -> JsonResponse:
    try:
        snapshots.current()
    except Error:
        return JsonResponse({"status": "no database"}, status=503, headers={"Retry-After": outages.RETRY_AFTER})
    return JsonResponse({"status": "ok"})
