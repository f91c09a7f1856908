from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.fleet import join_tokens
from scheduler.inputs import parse
from scheduler.models import JoinToken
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
