from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts import tokens, users
from portal.api.resources import Readable, Resource
from portal.api.writing import Reply, write
from scheduler.actions.ledger import Write
from scheduler.inputs import parse


class Users(Resource):
    queries, view = users, users.UserView
    actions_module, create_input, update_input = users, users.NewUser, users.UserChange


class Tokens(Readable):
    queries, view = tokens, tokens.TokenView
    ordering = ("created_at", "id")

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
