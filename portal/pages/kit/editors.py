"""The add, edit and delete pages of a noun whose actions are `create`, `update` and `delete`."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import URLPattern, path

from portal.pages.kit.access import PageRequest, View, Who, admins, page
from portal.pages.kit.badges import Button, url
from portal.pages.kit.forms import PageForm, Values, form_view
from portal.pages.kit.listings import Bulk
from portal.pages.kit.reviews import Describe
from portal.pages.kit.submissions import Done
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.errors import NotFound
from scheduler.inputs import Input, parse


def described(source: Any, actor: Actor, id: UUID) -> tuple[Any, Any]:
    """An object's row, and its view as the actor may see it."""
    row = source.find(actor, str(id))
    for view in source.describe(actor, [row]):
        return row, view
    raise NotFound(f"{row} was deleted a moment ago.")


def import_buttons(kind: str) -> list[Button]:
    return [Button("Import", url("import", kind=kind), "upload")]


@dataclass(frozen=True)
class Editor:
    noun: str
    source: Any
    actions: Any
    form: type[PageForm]
    new: type[Input]
    change: type[Input]
    deleting: str
    """What a delete brings with it."""
    who: Who = admins
    review: Describe | None = None
    """Shown before an edit or a delete."""
    warning: Describe | None = None
    """The same, but only when it has something to say."""
    label: str = ""
    """The noun in a sentence, where that differs."""
    plural: str = ""

    @property
    def nouns(self) -> str:
        return self.plural or f"{self.noun}s"

    def routes(self, list_view: View, detail_view: View) -> list[URLPattern]:
        """Named "NOUNs", "NOUN", "NOUN-new", "NOUN-edit" and "NOUN-delete"."""
        noun, nouns, guard = self.noun, self.nouns, page(self.who)
        return [
            path(f"{nouns}/", list_view, name=nouns),
            path(f"{nouns}/new/", guard(self.add), name=f"{noun}-new"),
            path(f"{nouns}/<uuid:id>/", detail_view, name=noun),
            path(f"{nouns}/<uuid:id>/edit/", guard(self.edit), name=f"{noun}-edit"),
            path(f"{nouns}/<uuid:id>/delete/", guard(self.delete), name=f"{noun}-delete"),
        ]

    def buttons(self, actor: Actor, *, importable: bool = False) -> list[Button]:
        add = Button(f"New {self.label or self.noun}", url(f"{self.noun}-new"), "plus", "btn-primary", key="n")
        return [*(import_buttons(self.nouns) if importable else []), add] if self.who(actor) else []

    def bulk_delete(self) -> Bulk:
        def run(tx: Write, rows: list[Any], values: Values) -> None:
            for row in rows:
                self.actions.delete(tx, row)

        return Bulk(
            "Delete",
            run,
            "Deleted {}.",
            question=self.deleting,
            danger=True,
            review=self.review,
            warning=self.warning,
            who=self.who,
        )

    def add(self, request: PageRequest) -> HttpResponse:
        def save(tx: Write, values: Values) -> Done:
            row = self.actions.create(tx, parse(self.new, values))
            return Done(f"Created {row.name}.", url(self.noun, row.id))

        back = url(self.nouns)
        return form_view(
            request, self.form, title=f"New {self.label or self.noun}", submit="Create", save=save, back=back
        )

    def edit(self, request: PageRequest, id: UUID) -> HttpResponse:
        _, view = described(self.source, request.actor, id)

        def save(tx: Write, values: Values) -> Done:
            row = self.actions.update(tx, self.source.find(tx.actor, str(id)), parse(self.change, values))
            return Done(f"Saved {row.name}.")

        return form_view(
            request,
            self.form,
            title=f"Edit {view['name']}",
            initial=view,
            review=self.review,
            warning=self.warning,
            save=save,
            back=url(self.noun, id),
        )

    def delete(self, request: PageRequest, id: UUID) -> HttpResponse:
        name = self.source.find(request.actor, str(id)).name

        def save(tx: Write, values: Values) -> Done:
            self.actions.delete(tx, self.source.find(tx.actor, str(id)))
            return Done(f"Deleted {name}.", url(self.nouns))

        title, back = f"Delete {self.label or self.noun} {name}?", url(self.noun, id)
        return form_view(
            request,
            title=title,
            question=self.deleting,
            submit="Delete",
            danger=True,
            review=self.review,
            warning=self.warning,
            save=save,
            back=back,
        )
