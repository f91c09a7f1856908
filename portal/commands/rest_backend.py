import time
from collections import Counter
from typing import Any, Literal

from portal.commands.backend import Json, Progress
from portal.commands.base import Failure
from portal.commands.server import Server, segment

POLL_SECONDS = 0.5


class RestBackend:
    def __init__(self, server: Server) -> None:
        self.server = server

    def capacity(self, question: Json) -> Any:
        return self.server.get("capacity/table/", **question)

    def fixes(self, request: str, project: str | None) -> Any:
        return self.server.get_under("requests", request, "fixes", project)

    def study(self, kind: Literal["losses", "what-if"], question: Json, progress: Progress) -> Any:
        study = self.server.post(f"studies/{kind}/", question)
        while study["status"] not in ("DONE", "FAILED"):
            progress(study["progress"])
            time.sleep(POLL_SECONDS)
            study = self.server.get(f"studies/{study['id']}/")
        if study["status"] == "FAILED":
            raise Failure(study["reason"])
        return study["answer"]

    def latest_plans(self, count: int) -> list[Any]:
        return self.server.get("plans/", limit=count)["results"]

    def make_plan(self, question: Json, go: Json | None, progress: Progress) -> str:
        plan = self.server.post("plans/", question)
        while plan["status"] == "PLANNING":
            progress(plan["planning"] or 0)
            time.sleep(POLL_SECONDS)
            plan = self.plan(plan["id"])
        if go is not None and (plan["status"] == "READY" or go.get("partial")):
            self.steer_plan(plan["id"], "apply", go)
        return plan["id"]

    def steer_plan(self, id: str, doing: str, go: Json | None) -> None:
        self.server.post(f"plans/{segment(id)}/{doing}/", go)

    def plan(self, id: str) -> Any:
        return self.server.get(f"plans/{segment(id)}/")

    def plan_parts(self, id: str, part: Literal["steps", "hosts"]) -> list[Any]:
        return list(self.server.each(f"plans/{segment(id)}/{part}/"))

    def export(self, kind: str, format: str) -> bytes:
        return self.server.send("GET", f"export/{kind}/", {"format": format}).content

    def import_file(self, kind: str, data: bytes, encoding: str | None, dry_run: bool, progress: Progress) -> Any:
        result = self.server.post(f"import/{kind}/", data, encoding=encoding, dry_run=dry_run)
        progress(1)
        return result

    def undecided(self, created_at: Any) -> tuple[int, object]:
        first = self.server.get("requests/", created_at=created_at, status="REQUESTED_NEW", limit=100)["results"]
        return len(first), [each["id"] for each in first]

    def count_requests(self, created_at: Any) -> Counter[str]:
        return Counter(each["status"] for each in self.server.each("requests/", created_at=created_at))

    def import_nodes(self, data: bytes, prune: bool, complete: bool, dry_run: bool) -> Any:
        return self.server.post("import/ironic/", data, prune=prune, complete=complete, dry_run=dry_run)

    def import_placement(self, replies: dict[str, str], prune: bool, dry_run: bool) -> Any:
        return self.server.post("import/placement/", {"replies": replies}, prune=prune, dry_run=dry_run)

    def import_cloud(self, cloud: bytes, prune: bool, seal: str | None) -> Any:
        return self.server.post("import/openstack/", cloud, prune=prune, seal=seal, dry_run=not seal)

    def apply(self, data: bytes, encoding: str | None, seal: str | None) -> Any:
        return self.server.post("apply/", data, encoding=encoding, seal=seal, dry_run=not seal)
