"""Prometheus metrics. All come from the database, so every web process gives the same answer."""

from collections.abc import Iterator
from itertools import accumulate

from django.db.models import Count, Min
from django.http import HttpResponse
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework.request import Request as HttpCall
from rest_framework.views import APIView

from portal.api.kit.writing import actor_of
from scheduler.engine import columns
from scheduler.models import FailoverStatus, Guest, Ledger, Provider, Request, Status, UnknownGuest
from scheduler.models.ledger import DECISION_BUCKETS
from scheduler.models.requests import PENDING
from scheduler.queries.accounting import snapshots
from scheduler.queries.fleet import unknown_guests
from scheduler.queries.recovery import failovers, fencing
from scheduler.queries.scheduling import liveness

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics(APIView):
    schema = None

    def get(self, request: HttpCall) -> HttpResponse:
        actor_of(request).require_fleet_view()
        registry = CollectorRegistry()
        registry.register(_Collector())
        return HttpResponse(generate_latest(registry), CONTENT_TYPE)


class _Collector(Collector):
    def collect(self) -> Iterator[Metric]:
        head = snapshots.head()
        yield CounterMetricFamily("moorage_ledger_revisions", "The ledger's revision.", head.revision)
        yield _decision_latency(head)
        yield GaugeMetricFamily("moorage_review_open", "1 while a review holds back old orders.", bool(head.review))
        lost, foreign = unknown_guests.for_review(), UnknownGuest.objects.filter(foreign=True)
        yield GaugeMetricFamily("moorage_unknown_guests", "Guests that the ledger lacks.", lost.count())
        yield GaugeMetricFamily("moorage_foreign_guests", "Guests that Moorage did not make.", foreign.count())
        yield from _scheduler()
        yield from _requests()
        yield from _fleet()
        yield from _recovery()


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"moorage_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([str(key)], value)
    return gauge


def _decision_latency(head: Ledger) -> Metric:
    bounds = [str(bound) for bound in DECISION_BUCKETS]
    counts = accumulate(head.decision_times.get(bound, 0) for bound in bounds)
    return HistogramMetricFamily(
        "moorage_decision_latency_seconds",
        "From a request's entry into the queue to the scheduler's decision on it.",
        buckets=list(zip([*bounds[:-1], "+Inf"], counts, strict=True)),
        sum_value=head.decision_times.get("sum", 0),
    )


def _scheduler() -> Iterator[Metric]:
    meaning = "1 while requests are pending and no pass has ended for 30 seconds."
    yield GaugeMetricFamily("moorage_scheduler_stalled", meaning, liveness.is_stalled())
    if passed_at := liveness.state().passed_at:
        meaning = "When a pass last ended, to within 10 seconds."
        yield GaugeMetricFamily("moorage_scheduler_last_pass_timestamp_seconds", meaning, passed_at.timestamp())


def _requests() -> Iterator[Metric]:
    live = [status for status in Status.values if status != Status.DELETED]
    counted = Request.objects.filter(status__in=live).values_list("status").annotate(Count("pk"))
    counts: dict[str, float] = dict.fromkeys(live, 0) | dict(counted)
    oldest = dict(Request.objects.filter(status__in=PENDING).values_list("status").annotate(Min("status_at")))
    now = timezone.now()
    ages: dict[str, float] = {status: max(0, (now - oldest.get(status, now)).total_seconds()) for status in PENDING}
    yield _gauge("requests", "Requests that are not deleted.", "status", counts)
    yield _gauge("queue_depth", "Requests not yet placed.", "status", {status: counts[status] for status in PENDING})
    yield _gauge("queue_age_seconds", "How long the oldest of them has had that status.", "status", ages)


def _recovery() -> Iterator[Metric]:
    counted = dict(failovers.still_open().values_list("status").annotate(Count("pk")))
    statuses = [status for status in FailoverStatus.values if status != FailoverStatus.RETURNED]
    yield _gauge("failovers", "Failovers whose host is still down.", "status", dict.fromkeys(statuses, 0) | counted)
    for name, meaning, rows in (
        ("fencing_tests_failed", "Fencing methods that failed their latest test.", fencing.failing()),
        ("hosts_quarantined", "Hosts that are disabled for flapping.", failovers.quarantined()),
        ("guests_crashed", "Guests with ha that wait to be started again.", Guest.objects.exclude(restart_at=None)),
    ):
        yield GaugeMetricFamily(f"moorage_{name}", meaning, rows.count())


def _fleet() -> Iterator[Metric]:
    states = dict(Provider.objects.filter(is_host=True).values_list("state").annotate(Count("pk")))
    yield _gauge("hosts", "Hosts.", "state", dict.fromkeys(Provider.State.values, 0) | states)
    snapshot = snapshots.current()
    classes = columns.resource_classes(snapshot.topology)
    capacity = {name: float(columns.capacity(snapshot.topology, name).sum(dtype=float)) for name in classes}
    used = {name: float(snapshot.used(name).sum()) for name in classes}
    over = {name: float((snapshot.unclaimed(name) < 0).sum()) for name in classes}
    yield _gauge("capacity", "Capacity of all providers, after reserves and ratios.", "resource_class", capacity)
    yield _gauge("used", "The sum of all claims.", "resource_class", used)
    yield _gauge("providers_over_capacity", "Providers whose use is past their capacity.", "resource_class", over)
