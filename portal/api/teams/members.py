from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from portal.accounts import members
from portal.api.kit.shapes import Page, shape
from portal.api.kit.writing import Reply, actor_of, write
from scheduler.actions.accounting.ledger import Write
from scheduler.inputs import parse
from scheduler.queries.accounting import projects


class Members(APIView):
    @shape(Page[members.MemberView])
    def get(self, request: Request, project: str) -> Response:
        """Who is in the project, for its managers."""
        actor = actor_of(request)
        found = members.of_project(actor, projects.find(actor, project))
        return Response({"results": list(map(members.describe, found)), "next": None})

    @shape(members.MemberView, takes=members.NewMember, status=201)
    def post(self, request: Request, project: str) -> Response:
        """Add a user to the project, or change their role in it."""
        data = parse(members.NewMember, request.data)
        return write(
            request, lambda tx: Reply(members.describe(members.add(tx, projects.find(tx.actor, project), data)), 201)
        )


class Member(APIView):
    @shape(status=204)
    def delete(self, request: Request, project: str, user: str) -> Response:
        """Take a user out of the project. Anyone may take themselves out."""

        def remove(tx: Write) -> Reply:
            members.remove(tx, projects.find(tx.actor, project), user)
            return Reply(status=204)

        return write(request, remove)
