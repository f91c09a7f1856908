"""The routes that only agents call."""

from functools import partial

from rest_framework.decorators import action
from rest_framework.exceptions import NotAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from portal.accounts import identity
from portal.api.kit.access import BearerToken
from portal.api.kit.writing import actor_of, flag
from portal.http import writes
from scheduler.actions.accounting import ledger
from scheduler.actions.fleet import agents, heartbeats, syncs
from scheduler.actions.load import reports as load_reports
from scheduler.actions.storage import storage_reports
from scheduler.actions.workloads import guests
from scheduler.agent import protocol
from scheduler.agent.load.messages import LoadReport
from scheduler.errors import Forbidden, Invalid
from scheduler.inputs import parse
from scheduler.models import Provider


class AgentCalls(ViewSet):
    """Each call is safe to repeat, and counts as a heartbeat."""

    authentication_classes = [BearerToken]
    # Programs other than Moorage's own agent have no use for these.
    schema = None

    def perform_authentication(self, request: Request) -> None:
        if flag(request, "dry_run"):
            raise Invalid("An agent's calls have no dry run.", field="dry_run")
        if self.action != "enrol" and request.auth:
            heartbeats.heard(agents.own_host_id(actor_of(request)))

    @action(["post"], detail=False, permission_classes=[], throttle_classes=[])
    def enrol(self, request: Request) -> Response:
        secret = identity.bearer_secret(request.META.get("HTTP_AUTHORIZATION", ""))
        if not secret:
            raise NotAuthenticated
        if secret.startswith(protocol.JOIN_PREFIX):
            agents.find_join_token(secret)  # Before the body is read.
            return _welcome(agents.enrol_with_token(secret, parse(protocol.Enrolment, request.data)))
        actor = identity.of_token(secret)
        if actor is None or not actor.is_admin:
            raise Forbidden("Enrolling needs a join token or an admin's API token.", code="bad_join_token")
        data = parse(protocol.Enrolment, request.data)
        with ledger.write(actor) as tx:
            return _welcome(agents.enrol_as_admin(tx, data))

    @action(["put"], detail=False)
    def host(self, request: Request) -> Response:
        return _welcome(agents.report_host(actor_of(request), parse(protocol.HostReport, request.data)))

    @action(["post"], detail=False)
    def heartbeat(self, request: Request) -> Response:
        return Response(status=204)

    @action(["post"], detail=False)
    def load(self, request: Request) -> Response:
        load_reports.heard(agents.own_host_id(actor_of(request)), parse(LoadReport, request.data).model_dump_json())
        return Response(status=204)

    @action(["post"], detail=False)
    def sync(self, request: Request) -> Response:
        work = syncs.sync(actor_of(request), parse(protocol.Holdings, request.data), partial(writes.for_call, request))
        return Response(work.model_dump(mode="json"))

    @action(["post"], detail=False, url_path="guests/(?P<reference>[^/]+)")
    def guest(self, request: Request, reference: str) -> Response:
        guests.report(actor_of(request), reference, parse(protocol.GuestReport, request.data))
        return Response(status=204)

    @action(["post"], detail=False, url_path="pools/(?P<reference>[^/]+)")
    def pool(self, request: Request, reference: str) -> Response:
        data = parse(protocol.PoolReport, request.data)
        writes.for_call(request, actor_of(request), lambda tx: storage_reports.report_pool(tx, reference, data))
        return Response(status=204)

    @action(["post"], detail=False, url_path="volumes/(?P<reference>[^/]+)")
    def volumes(self, request: Request, reference: str) -> Response:
        data = parse(protocol.VolumesReport, request.data)
        writes.for_call(request, actor_of(request), lambda tx: storage_reports.report_volumes(tx, reference, data))
        return Response(status=204)


def _welcome(host: Provider) -> Response:
    welcome = protocol.Welcome(host=host.id, name=host.name, heartbeat_seconds=heartbeats.heartbeat_seconds())
    return Response(welcome.model_dump(mode="json"))
