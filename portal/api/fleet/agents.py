"""Join tokens, and the routes that only agents call."""

from rest_framework.decorators import action
from rest_framework.exceptions import NotAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from portal.accounts import identity
from portal.api.kit.access import BearerToken
from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, actor_of, flag, write
from scheduler.actions.accounting import ledger
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import agents, heartbeats, join_tokens
from scheduler.actions.workloads import guests
from scheduler.agent import protocol
from scheduler.errors import Forbidden, Invalid
from scheduler.inputs import parse
from scheduler.models import JoinToken, Provider
from scheduler.queries.fleet import assignments
from scheduler.queries.fleet import join_tokens as queries


class IssuedJoinToken(queries.JoinTokenView):
    token: str | None
    """Given once."""


class JoinTokens(Readable):
    queries = queries
    view = queries.JoinTokenView
    create_input = join_tokens.NewJoinToken

    @shape(IssuedJoinToken, takes=join_tokens.NewJoinToken, status=201)
    def create(self, request: Request) -> Response:
        """Make a token with which hosts can enrol. Its secret is given once."""
        data = parse(join_tokens.NewJoinToken, request.data)

        def issue(tx: Write) -> Reply:
            token, secret = join_tokens.create(tx, data)
            return Reply(self.show(token), 201, secrets={"token": secret})

        return write(request, issue)

    def destroy(self, request: Request, reference: str) -> Response:
        def revoke(tx: Write, token: JoinToken) -> Reply:
            join_tokens.delete(tx, token)
            return Reply(status=204)

        return self.change(reference, revoke)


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
    def sync(self, request: Request) -> Response:
        work = assignments.work(agents.own_host_id(actor_of(request)), parse(protocol.Holdings, request.data))
        return Response(work.model_dump(mode="json"))

    @action(["post"], detail=False, url_path="guests/(?P<reference>[^/]+)")
    def guest(self, request: Request, reference: str) -> Response:
        guests.report(actor_of(request), reference, parse(protocol.GuestReport, request.data))
        return Response(status=204)


def _welcome(host: Provider) -> Response:
    welcome = protocol.Welcome(host=host.id, name=host.name, heartbeat_seconds=heartbeats.heartbeat_seconds())
    return Response(welcome.model_dump(mode="json"))
