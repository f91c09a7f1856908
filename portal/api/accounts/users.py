from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.accounts import passwords, ssh_keys, tokens, users
from portal.api.kit.resources import Readable, Resource
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, actor_of, write
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse


class Users(Resource):
    queries, view = users, users.UserView
    actions_module, create_input, update_input = users, users.NewUser, users.UserChange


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


class SshKeys(Resource):
    queries, view = ssh_keys, ssh_keys.SshKeyView
    actions_module, create_input, update_input = ssh_keys, ssh_keys.NewSshKey, ssh_keys.SshKeyChange
    ordering = ("created_at", "id")
    admins_only = False


class Password(APIView):
    @shape(takes=passwords.PasswordChange, status=204)
    def post(self, request: Request) -> Response:
        """Change your own password. Your browser sessions end, and your tokens go on working."""
        actor_of(request).require_writable()
        change = passwords.verify(request._request, actor_of(request), parse(passwords.PasswordChange, request.data))

        def store(tx: Write) -> Reply:
            passwords.change(tx, change)
            return Reply(status=204)

        # An idempotency record keeps a quick hash of the body, which must not be one of a password.
        return write(request, store, body=b"")
