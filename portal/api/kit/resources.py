"""The routes that every collection has. A noun's module names its queries, actions and inputs, and adds its own."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from portal.api.kit import paging
from portal.api.kit.dry_runs import with_impact
from portal.api.kit.writing import Reply, actor_of, require_match, respond, write
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.inputs import Input, parse
from scheduler.queries import filters
from scheduler.queries.fleet.impact import needs_a_look


class Listed(ViewSet):
    queries: Any
    """A module with `visible`, `describe` and `Filters`, and for single objects `find`."""
    view: Any
    """The TypedDict that `describe` gives."""
    ordering: tuple[str, ...] = ("name",)

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def listed(self) -> QuerySet:
        return self.queries.visible(self.actor)

    def filter_set(self) -> Any:
        return self.queries.Filters

    def described(self, rows: Sequence[Any]) -> Any:
        """For a page of the rows that `listed` gives."""
        return self.queries.describe(self.actor, rows)

    def list(self, request: Request) -> Response:
        rows = filters.apply(self.filter_set(), request.query_params, self.listed(), besides=paging.PARAMETERS)
        found, next_url = paging.page(request, rows, self.ordering)
        return Response({"results": self.described(found), "next": next_url})


class Readable(Listed):
    lookup_field = "reference"
    lookup_value_regex = "[^/]+"
    named_within_project: bool = False

    def find(self, reference: str) -> Any:
        if self.named_within_project:
            return self.queries.find(self.actor, reference, self.request.query_params.get("project"))
        return self.queries.find(self.actor, reference)

    def show(self, row: Any) -> Any:
        return self.queries.describe(self.actor, [row])[0]

    def retrieve(self, request: Request, reference: str) -> Response:
        return respond(self.show(self.find(reference)))

    def change(self, reference: str, perform: Callable[[Write, Any], Reply]) -> Response:
        """A write to one object, which is read under the lock and checked against If-Match."""

        def on_current_row(tx: Write) -> Reply:
            row = self.find(reference)
            require_match(self.request, lambda: self.show(row))
            return perform(tx, row)

        return write(self.request, on_current_row)


class Resource(Readable):
    actions_module: Any
    """A module with `create`, `update` and `delete`."""
    create_input: type[Input]
    update_input: type[Input]
    admins_only: bool = True
    """Lets a write be refused before its body is read. The action decides in the end."""
    has_impact: bool = False
    """Its writes can reach the rest of the fleet, so a dry run says how."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if self.admins_only and self.action in ("create", "partial_update", "destroy"):
            self.actor.require_admin("change these")

    def written(self, tx: Write, row: Any) -> Any:
        return self.show(row) | (with_impact(tx) if self.has_impact else {})

    def create(self, request: Request) -> Response:
        data = parse(self.create_input, request.data)
        return write(request, lambda tx: Reply(self.written(tx, self.actions_module.create(tx, data)), 201))

    def partial_update(self, request: Request, reference: str) -> Response:
        data = parse(self.update_input, request.data)
        return self.change(
            reference, lambda tx, row: Reply(self.written(tx, self.actions_module.update(tx, row, data)))
        )

    def destroy(self, request: Request, reference: str) -> Response:
        def delete(tx: Write, row: Any) -> Reply:
            self.actions_module.delete(tx, row)
            foreseen = with_impact(tx) if self.has_impact else {}
            # A 204 has no body, so a dry run that has something to warn of gives 200.
            return Reply(foreseen) if foreseen and needs_a_look(foreseen["impact"]) else Reply(status=204)

        return self.change(reference, delete)
