from collections.abc import Callable

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import machines as actions
from scheduler.inputs import parse
from scheduler.models import Provider
from scheduler.queries.fleet import machines as queries
from scheduler.queries.workloads import requests


class Machines(Readable):
    queries, view = queries, queries.MachineView

    def _act(self, reference: str, perform: Callable[[Write, Provider], None]) -> Response:
        def reply(tx: Write, host: Provider) -> Reply:
            perform(tx, host)
            return Reply(self.show(self.find(str(host.id))))

        return self.change(reference, reply)

    @action(["post"], detail=True)
    @shape(queries.MachineView, takes=actions.WipeReport)
    def report(self, request: Request, reference: str) -> Response:
        """Say how a wipe ended. Only a success puts the machine back on offer."""
        data = parse(actions.WipeReport, request.data)
        return self._act(reference, lambda tx, host: actions.report_wipe(tx, host, data))

    @action(["post"], detail=True)
    @shape(queries.MachineView)
    def clean(self, request: Request, reference: str) -> Response:
        """Ask for a new wipe of a machine that has no consumer."""
        return self._act(reference, actions.ask_for_wipe)

    @action(["post"], detail=True)
    @shape(queries.MachineView, takes=actions.Maintenance)
    def maintenance(self, request: Request, reference: str) -> Response:
        """Take the machine out of the pool, or put it back. A consumer that has it keeps it."""
        data = parse(actions.Maintenance, request.data)
        return self._act(reference, lambda tx, host: actions.set_maintenance(tx, host, data))

    @action(["post"], detail=True)
    @shape(requests.RequestView, takes=actions.Adoption, status=201)
    def adopt(self, request: Request, reference: str) -> Response:
        """Record a machine that is in use already as a running request."""
        data = parse(actions.Adoption, request.data)
        return self.change(
            reference, lambda tx, host: Reply(requests.describe(self.actor, [actions.adopt(tx, host, data)])[0], 201)
        )
