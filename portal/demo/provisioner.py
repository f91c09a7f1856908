"""A simulated provisioning tool for the demo's machines. It installs and erases nothing, and reports that it has."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import machines
from scheduler.actions.workloads import reports
from scheduler.actors import SERVICE, Actor
from scheduler.models import Provider, Request, Status

logger = logging.getLogger(__name__)
ACTOR = Actor("simulated provisioning tool", SERVICE)
STEP_SECONDS = 3
_NEXT = {
    Status.SCHEDULED_DEPLOY: Status.DEPLOYING,
    Status.DEPLOYING: Status.RUNNING,
    Status.REQUESTED_DELETE: Status.DELETED,
}


def step() -> None:
    # Machines that were added later are left to whoever added them.
    ours = Provider.objects.filter(kind=Provider.Kind.BAREMETAL, aggregates__name="bare-metal")
    dirty, due = ours.filter(state=Provider.State.CLEANING), Request.objects.filter(host__in=ours, status__in=_NEXT)
    if not (dirty.exists() or due.exists()):
        return
    with ledger.write(ACTOR) as tx:
        for host in dirty:
            machines.report_wipe(tx, host, machines.WipeReport(status="succeeded", wipe=host.machine.wipe))
        for request in due:
            reports.report(
                tx, request, reports.Report(status=_NEXT[Status(request.status)].value, attempt=request.attempt)
            )


@contextmanager
def simulated() -> Iterator[None]:
    stopping = threading.Event()

    def run() -> None:
        while not stopping.wait(STEP_SECONDS):
            try:
                step()
            except Exception:
                logger.exception("The simulated provisioning tool failed, and will try again")
            finally:
                connection.close()

    threading.Thread(target=run, name="provisioner", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
