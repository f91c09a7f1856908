from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from portal.api.kit.resources import Listed
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, flag, require_known_parameters, write
from portal.notices import choices, notices
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse


class Marked(TypedDict):
    marked: int


class Notices(Listed):
    queries, view = notices, notices.NoticeView
    ordering = ("-time", "id")

    @action(["post"], detail=False)
    @shape(Marked, takes=notices.Reading)
    def read(self, request: Request) -> Response:
        """Mark your notices as read."""
        require_known_parameters(request)
        data = parse(notices.Reading, request.data)
        return Response({"marked": notices.mark_read(self.actor, data, dry_run=flag(request, "dry_run"))})

    @action(["get", "patch"], detail=False, url_path="choices", url_name="choices")
    @shape(choices.ChoicesView, method="GET")
    @shape(choices.ChoicesView, method="PATCH", takes=choices.ChoicesChange)
    def own_choices(self, request: Request) -> Response:
        """What you hear of, and where."""
        if request.method != "PATCH":
            return Response(choices.describe(self.actor))
        self.actor.require_writable()
        change = choices.verify(request._request, self.actor, parse(choices.ChoicesChange, request.data))

        def store(tx: Write) -> Reply:
            choices.update(tx, change)
            return Reply(choices.describe(tx.actor))

        return write(request, store)

    @action(["post"], detail=False)
    @shape(status=204)
    def test(self, request: Request) -> Response:
        """Send yourself a message on every channel. `choices/` then shows any error."""

        def send(tx: Write) -> Reply:
            choices.send_test(tx)
            return Reply(status=204)

        return write(request, send)
