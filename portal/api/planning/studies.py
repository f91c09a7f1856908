from typing import Any

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.kit.resources import Readable
from portal.api.kit.shapes import shape
from portal.api.kit.writing import Reply, write
from scheduler.actions.planning import losses, studies, what_if
from scheduler.inputs import parse
from scheduler.queries.planning import studies as study_queries
from scheduler.queries.planning.studies import StudyView


class Studies(Readable):
    queries, view = study_queries, StudyView
    ordering = ("-sequence",)

    def _ask(self, kind: Any) -> Response:
        self.actor.require_fleet_view()
        study = studies.draft(self.actor, parse(kind, self.request.data))
        return write(self.request, lambda tx: Reply(self.show(studies.create(tx, study)), 202))

    @shape(StudyView, takes=losses.LossQuestion, status=202)
    @action(["post"], detail=False)
    def losses(self, request: Request) -> Response:
        """Ask which losses of a host, rack or zone the fleet could absorb. Read the study until it is DONE."""
        return self._ask(losses.LossQuestion)

    @shape(StudyView, takes=what_if.WhatIfQuestion, status=202)
    @action(["post"], detail=False, url_path="what-if")
    def what_if(self, request: Request) -> Response:
        """Compare the fleet with a changed one. Read the study until it is DONE."""
        return self._ask(what_if.WhatIfQuestion)

    def destroy(self, request: Request, reference: str) -> Response:
        return self.change(reference, lambda tx, row: Reply(studies.delete(tx, row), 204))  # type: ignore[func-returns-value]
