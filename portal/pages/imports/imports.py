"""Upload a file, see what it would change, then import it. The browser sends it each time, so nothing is kept."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from portal.pages.fleet import impact
from portal.pages.kit import Done, PageForm, PageRequest, members, page, url
from portal.pages.kit.digests import digest
from portal.pages.kit.forms import Values
from portal.pages.kit.reviews import Change
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.imports import imports
from scheduler.actors import Actor
from scheduler.errors import Forbidden, Refusal
from scheduler.files import KINDS, BadFile, Problem, limits, read_file, summaries
from scheduler.files.columns import AMOUNT_HEADERS, FIELDS, GROUPS, TENANTS_KINDS

CHANGED_SINCE_PREVIEW = "Something changed since the preview, so nothing was imported. Check this new one."
ENCODINGS = {
    "": "Detect",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "gbk": "Chinese (GBK)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (Windows-949)",
    "mac-roman": "Western (old Mac)",
}


def _kinds(actor: Actor) -> tuple[str, ...]:
    return KINDS if actor.is_admin else TENANTS_KINDS


def _label(kind: str) -> str:
    return kind.capitalize().replace("Pci-", "PCI ")


class UploadForm(PageForm):
    side_by_side = ("kind", "encoding")

    kind = forms.ChoiceField(label="The file holds")
    encoding = forms.ChoiceField(label="Text encoding", choices=ENCODINGS.items(), required=False)
    file = forms.FileField(
        allow_empty_file=True,
        error_messages={"required": "Choose a file to see what it would change."},
        help_text=f"CSV, TSV, xlsx, JSON or YAML, up to {limits.MAX_BYTES // 2**20} MB and {limits.MAX_ROWS:,} rows.",
    )

    def adapt(self, actor: Actor) -> None:
        self.offer("kind", [(kind, _label(kind)) for kind in _kinds(actor)])


@page(members)
def upload(request: PageRequest) -> HttpResponse:
    sent = (request.POST, request.FILES) if request.method == "POST" else ()
    form = UploadForm(*sent, actor=request.actor, initial={"kind": request.GET.get("kind")})
    context: dict[str, Any] = {"title": "Import", "form": form, "columns": _columns(request.actor)}
    if form.is_valid():
        try:
            if done := _preview_or_import(request, form.cleaned_data, context):
                return request.submission.respond(done)
        except Forbidden:
            raise
        except Refusal as refusal:
            context["problems"] = (
                refusal.problems if isinstance(refusal, BadFile) else [Problem(None, None, refusal.message)]
            )
    return render(request, "imports/preview.html" if request.htmx else "imports/upload.html", context)


def _preview_or_import(request: PageRequest, values: Values, context: dict[str, Any]) -> Done | None:
    file = read_file(values["kind"], values["file"].read(limits.MAX_BYTES + 1), values["encoding"])

    def save(tx: Write) -> Done:
        result = imports.import_file(tx, file)
        context.update(result=result, to_write=result["created"] + result["updated"])
        return Done(summaries.of_rows(result), unchanged=summaries.of_rows(result))

    def describe(tx: Write) -> str:
        context["impact"] = impact.warning(tx) if tx.actor.sees_fleet else ""
        return digest([context["result"] | {"time": None}, context["impact"]])

    # Without scripts the file cannot outlast a preview, so that button imports with no seal.
    seal = request.POST.get("confirm")
    change = Change(request, save, values, url(file.kind), None if seal == "" else describe)
    outcome = change.review() if seal is None else change.commit(seal)
    if isinstance(outcome, Done):
        return outcome
    context.update(reviewed=outcome.seal, stale=seal and CHANGED_SINCE_PREVIEW)
    return None


def _columns(actor: Actor) -> list[tuple[str, str, list[str]]]:
    groups = {"resources": [*AMOUNT_HEADERS.values(), "resources:CLASS"]}
    groups |= {group: [f"{group}:CLASS"] for group in ("reserved", "allocation_ratio")}
    groups |= {group: [f"{group}:KEY"] for group in ("facts", "metadata", "extra_specs", "properties", "quota")}
    return [
        (kind, _label(kind), [*FIELDS[kind], *(each for group in GROUPS[kind] for each in groups.get(group, ()))])
        for kind in _kinds(actor)
    ]


routes = [path("import/", upload, name="import")]
