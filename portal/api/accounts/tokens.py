from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts import tokens
from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, write
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse


class Tokens(Readable):
    queries, view = tokens, tokens.TokenView
    ordering = ("created_at", "id")

    @shape(tokens.IssuedToken, takes=tokens.NewToken, status=201)
    def create(self, request: Request) -> Response:
        data = parse(tokens.NewToken, request.data)

        def issue(tx: Write) -> Reply:
            token, secret = tokens.create(tx, data)
            return Reply(self.show(token), 201, secrets={"token": secret})

        return write(request, issue)

    def destroy(self, request: Request, reference: str) -> Response:
        def revoke(tx: Write, token: tokens.Token) -> Reply:
            tokens.delete(tx, token)
            return Reply(status=204)

        return self.change(reference, revoke)
