"""How a list is declared. `lists.list_view` shows it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from portal.pages.kit import badges
from portal.pages.kit.access import Who, admins, everyone
from portal.pages.kit.forms import PageForm, Values
from portal.pages.kit.reviews import Describe
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor

Choices = Iterable[tuple[str, Any]]


@dataclass(frozen=True)
class Column:
    title: str
    cell: str | Callable[[Any], object]
    """A key of the described row, or a function of that row. What is not a mark is escaped."""
    sort: str | Callable[[], Callable[[Any], Any]] = ""
    """A field of the model. For what the database does not hold: a function that makes a sort key for primary keys."""
    css: str = ""  # "name", "number", "sentence", "nowrap" or "row-buttons"
    who: Who = everyone

    @property
    def slug(self) -> str:
        return self.title.lower().replace(" ", "_")


def name_column(noun: str) -> Column:
    return Column("Name", lambda row: badges.link(row["name"], noun, row["id"]), sort="name", css="name")


@dataclass(frozen=True)
class Filter:
    """The control for one filter of the source's `Filters`. Filters with no control still work through the URL."""

    name: str
    label: str
    choices: Choices | Callable[[Actor], Choices] | None = None
    suggest: str = ""
    """With no choices it is a text box, which offers the names of this noun."""
    who: Who = everyone
    is_date: bool = False


@dataclass(frozen=True)
class Bulk:
    """`run` is given the selected model rows and the form's values, in one write: all of it happens or none."""

    label: str
    run: Callable[[Write, list[Any], Values], object]
    done: str
    """Such as "Disabled {}.", where {} becomes "3 hosts". Only the rows that changed are counted."""
    form: type[PageForm] = PageForm
    question: str = ""
    danger: bool = False
    review: Describe | None = None
    who: Who = admins
    most: int = 1000
    warning: Describe | None = None


@dataclass(frozen=True)
class Listing:
    noun: str
    source: Any
    """A module of scheduler.queries, or anything with its `visible`, `describe`, and `Filters` or `filters_for`."""
    columns: Sequence[Column]
    empty: str
    """What to do next when there are none."""
    order: str = "name"
    filters: Sequence[Filter] = ()
    bulk: Sequence[Bulk] = ()
    live: str = ""
    """The prefixes of the event keys that change it. By default "NOUN/"."""
    plural: str = ""
    export: Callable[[Actor, QuerySet], tuple[Sequence[str], Iterable[Any]]] | None = None
    """Columns and rows for a file. By default the described rows."""

    @property
    def nouns(self) -> str:
        return self.plural or f"{self.noun}s"
