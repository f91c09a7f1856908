from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.accounts import passwords
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, actor_of, write
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse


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
