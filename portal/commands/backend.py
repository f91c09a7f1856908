"""What the commands that also work on the server's own files need. Every answer has the shape that REST gives it."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, Protocol

Json = dict[str, Any]
Progress = Callable[[float], object]
"""Is told the share that is done."""


class Backend(Protocol):
    def capacity(self, question: Json) -> Any: ...

    def fixes(self, request: str, project: str | None) -> Any: ...

    def study(self, kind: Literal["losses", "what-if"], question: Json, progress: Progress) -> Any: ...

    def latest_plans(self, count: int) -> list[Any]: ...

    def make_plan(self, question: Json, go: Json | None, progress: Progress) -> str:
        """Gives its id. With `go`, a plan that can be applied is."""

    def steer_plan(self, id: str, doing: str, go: Json | None) -> None: ...

    def plan(self, id: str) -> Any: ...

    def plan_parts(self, id: str, part: Literal["steps", "hosts"]) -> list[Any]: ...

    def export(self, kind: str, format: str) -> bytes: ...

    def import_file(self, kind: str, data: bytes, encoding: str | None, dry_run: bool, progress: Progress) -> Any:
        """Like the other imports, a dry run has an `impact`."""

    def undecided(self, created_at: Any) -> tuple[int, object]:
        """How many of the requests that were created then are new, at least, and what changes as they are decided."""

    def count_requests(self, created_at: Any) -> Counter[str]:
        """By status."""

    def import_nodes(self, data: bytes, prune: bool, complete: bool, dry_run: bool) -> Any: ...

    def import_placement(self, replies: dict[str, str], prune: bool, dry_run: bool) -> Any: ...

    def import_cloud(self, cloud: bytes, prune: bool, seal: str | None) -> Any:
        """A dry run, unless it is given the seal of one. Likewise `apply`."""

    def apply(self, data: bytes, encoding: str | None, seal: str | None) -> Any: ...
