"""The plain fields of a request, each declared once.

The column, the REST input and reply, the list filter, the forms, the request's page, import, export, the audit entry
and the queue's shapes all come from a line here. A new one needs only a migration besides.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, Field

from scheduler.inputs import Amount, Line, Name, Priority, empty
from scheduler.ports import Ports


@dataclass(frozen=True)
class Option:
    label: str
    help: str = ""
    affects_placement: bool = True
    """Requests that differ in it are decided apart, and an edit of it sends a waiting one to the scheduler again."""
    editable_once_placed: bool = False

    # These come from the declaration around it.
    name: str = ""
    kind: type = str
    """bool, int, str or list."""
    choices: tuple[str, ...] = ()
    default: Any = None


Seconds = Annotated[Amount, Field(ge=1, le=3660 * 86400)]
Tags = Annotated[list[Name], Field(max_length=50), AfterValidator(lambda tags: list(dict.fromkeys(tags)))]


class RequestOptions:
    wait: Annotated[bool, Option("Wait in the queue if nothing fits now")] = True
    tags: Annotated[
        Tags,
        Option(
            "Tags",
            "Your own labels to filter by, such as web, prod.",
            affects_placement=False,
            editable_once_placed=True,
        ),
    ] = empty(list)
    description: Annotated[Line | None, Option("Description", affects_placement=False, editable_once_placed=True)] = (
        None
    )
    locked: Annotated[
        bool,
        Option(
            "Lock it against delete, rebuild and resize",
            "It still ends at its expiry or with its lease, and can be preempted if you allow that.",
            affects_placement=False,
            editable_once_placed=True,
        ),
    ] = False
    priority: Annotated[
        Priority, Option("Priority", "Higher goes first. From -1000 up to the highest that the project may use.")
    ] = 0
    max_runtime: Annotated[
        Seconds | None, Option("Longest run, in seconds", "It is then deleted. Short runs can start sooner.")
    ] = None
    preemptible: Annotated[bool, Option("A request of higher priority may take its room", affects_placement=False)] = (
        False
    )
    requeue: Annotated[
        bool, Option("Submit it again after a preemption", affects_placement=False, editable_once_placed=True)
    ] = False
    on_exit: Annotated[
        Literal["keep", "release"],
        Option(
            "When it ends by itself",
            "Release deletes the guest and its disk. The exit code and the last output are kept either way.",
            affects_placement=False,
            editable_once_placed=True,
        ),
    ] = "keep"
    ports: Annotated[
        Ports, Option("Published ports", "For a container: a port of its host, and then its own, as in 8080:80.")
    ] = empty(list)
    ha: Annotated[
        bool, Option("Restart it if it crashes, and elsewhere if its host is fenced", editable_once_placed=True)
    ] = False
    ha_rebuild: Annotated[
        bool,
        Option(
            "Do so even if its disk is lost with its host",
            "It is then built anew from its image. A root disk in a pool is kept either way.",
            editable_once_placed=True,
        ),
    ] = False


def _bare(hint: Any) -> Any:
    """The type without its constraints, and without None."""
    if get_origin(hint) is Annotated or type(None) in get_args(hint):
        return _bare(get_args(hint)[0])
    return hint


def _declared(name: str, hint: Any) -> Option:
    [option], bare = [each for each in hint.__metadata__ if isinstance(each, Option)], _bare(hint)
    choices = get_args(bare) if get_origin(bare) is Literal else ()
    kind = str if choices else get_origin(bare) or bare
    default = [] if kind is list else getattr(RequestOptions, name)
    return replace(option, name=name, kind=kind, choices=choices, default=default)


ALL = [_declared(*each) for each in get_type_hints(RequestOptions, include_extras=True).items()]
BY_NAME = {option.name: option for option in ALL}
DESCRIBED_TYPES = {
    name: Annotated[hint, Field(description=BY_NAME[name].help or f"{BY_NAME[name].label}.")]
    for name, hint in get_type_hints(RequestOptions).items()
}


def values_of(request: RequestOptions) -> dict[str, Any]:
    return {name: getattr(request, name) for name in BY_NAME}
