"""One view for every list. Search, filters, order and page are all in the URL."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from portal.http.downloads import download
from portal.pages.kit import badges
from portal.pages.kit.access import PageRequest, require
from portal.pages.kit.fields import Suggest
from portal.pages.kit.forms import Values, form_view
from portal.pages.kit.listings import Column, Filter, Listing
from portal.pages.kit.submissions import Done
from scheduler.actions.accounting.ledger import Write
from scheduler.actors import Actor
from scheduler.db.chunks import chunked
from scheduler.db.names import Natural, natural_key
from scheduler.errors import Invalid, TooLarge
from scheduler.files import CONTENT_TYPES, write_table
from scheduler.queries import filters

PAGE_SIZES = (50, 100, 250)
# A natural order has no index, so it costs time with each row.
MAX_SORTED_NATURALLY = 15_000
MAX_EXPORTED = 250_000
FORMAT_LABELS = {"csv": "CSV", "xlsx": "Excel", "json": "JSON", "yaml": "YAML"}
_NOT_FILTERS = ("sort", "page", "size", "export")


def list_view(
    request: PageRequest,
    listing: Listing,
    *,
    rows: Any = None,
    buttons: Sequence[badges.Button] = (),
    template: str = "kit/list_page.html",
    context: Mapping[str, Any] | None = None,
) -> HttpResponse:
    """Also serves the list's export and bulk actions. Another template shows the list by including kit/list.html.

    `rows` narrows the source's. A listing with no source is given a list of dicts, already filtered.
    """
    actor, source = request.actor, listing.source
    rows = unfiltered = source.visible(actor) if rows is None else rows
    parameters = request.GET.copy()
    for name in list(parameters):
        if not parameters[name]:
            del parameters[name]
    table: dict[str, Any] = {"plural": listing.nouns, "empty": listing.empty, "buttons": buttons}
    given = parameters.keys() - _NOT_FILTERS
    try:
        if source:
            known = source.filters_for(actor) if hasattr(source, "filters_for") else source.Filters
            rows = filters.apply(known, parameters, rows, besides=_NOT_FILTERS)
        else:
            filters.require_known(given, ["q", *(each.name for each in listing.filters)])
    except Invalid as refusal:
        if request.method == "POST" or "export" in parameters:
            raise
        table["problem"], rows = refusal.message, rows.none() if source else []
    if request.method == "POST":
        return _bulk(request, listing, rows, unfiltered)
    if "export" in parameters:
        return _export(request, listing, rows)
    # A control holds one value, so a filter that was given several has none.
    controls = [each for each in listing.filters if each.who(actor) and len(parameters.getlist(each.name)) < 2]
    shown = {"q", "page", *(each.name for each in controls)}
    kept = [(name, value) for name, values in parameters.lists() if name not in shown for value in values]
    table |= _page(request, listing, rows) | {
        "search": parameters.get("q", ""),
        "controls": [_control(request, each) for each in controls],
        "kept": kept,
        "other_filters": [f"{name}={value}" for name, value in kept if name in given and "problem" not in table],
        "filtered": bool(given),
        "live": listing.live or f"{listing.noun}/",
        "formats": FORMAT_LABELS,
        "sizes": PAGE_SIZES,
    }
    return render(request, template, {"title": listing.nouns.capitalize(), "table": table, **(context or {})})


def _keys_in_order(request: PageRequest, listing: Listing, rows: QuerySet, count: int) -> Any:
    """Only primary keys are sorted and skipped, which keeps a late page of a wide, joined table quick."""
    wanted = request.GET.get("sort", "")
    sorts = {column.slug: column.sort for column in listing.columns if column.sort and column.who(request.actor)}
    sort = sorts.get(wanted.removeprefix("-"))
    if not listing.source:
        return sorted(rows, key=lambda row: _sort_key(row[sort]), reverse=wanted.startswith("-")) if sort else rows

    def by(field: str) -> Any:
        return Natural(field) if field.endswith(("name", "zone")) and count <= MAX_SORTED_NATURALLY else F(field)

    keys = rows.values_list("pk", flat=True)
    usual = listing.order if listing.order.startswith("-") else by(listing.order)
    if callable(sort):
        return sorted(keys.order_by(usual), key=sort(), reverse=wanted.startswith("-"))
    if not sort:
        return keys.order_by(usual, "pk")
    # The databases differ on where nulls go, but saying where keeps an index from being used.
    nulls_last = None if any(field.name == sort and not field.null for field in rows.model._meta.fields) else True
    first = (by(sort).desc if wanted.startswith("-") else by(sort).asc)(nulls_last=nulls_last)
    return keys.order_by(first, usual, "pk")


def _sort_key(value: Any) -> tuple[bool, Any]:
    return value is None, natural_key(value) if isinstance(value, str) else value


def _fetch(rows: QuerySet, keys: Sequence[Any]) -> list[Any]:
    found = {row.pk: row for some in chunked(keys) for row in rows.filter(pk__in=some).order_by()}
    return [found[key] for key in keys if key in found]


def _describe(request: PageRequest, listing: Listing, keys: list[Any]) -> list[Any]:
    source, actor = listing.source, request.actor
    return source.describe(actor, _fetch(source.visible(actor), keys)) if source else keys


def _page(request: PageRequest, listing: Listing, rows: QuerySet) -> dict[str, Any]:
    actor = request.actor
    size = next((size for size in PAGE_SIZES if str(size) == request.GET.get("size")), PAGE_SIZES[0])
    count = rows.count() if listing.source else len(rows)
    paginator = Paginator(_keys_in_order(request, listing, rows, count), size)
    vars(paginator)["count"] = count
    page = paginator.get_page(request.GET.get("page"))
    described = _describe(request, listing, list(page))
    return {
        "page": page,
        "page_numbers": list(page.paginator.get_elided_page_range(page.number, on_each_side=1, on_ends=1)),
        "heads": [_head(request, column) for column in layout(listing, actor)[0]],
        "rows": mark_safe("".join(rows_html(listing, actor, described))),
        "bulk": [action for action in listing.bulk if action.who(actor)],
    }


def _head(request: PageRequest, column: Column) -> dict[str, Any]:
    order = {column.slug: "ascending", f"-{column.slug}": "descending"}.get(request.GET.get("sort", ""), "")
    query = request.GET.copy()
    query.pop("page", None)
    query["sort"] = f"-{column.slug}" if order == "ascending" else column.slug
    return {
        "title": column.title,
        "css": column.css,
        "order": order,
        "url": f"?{query.urlencode()}" if column.sort else "",
        "icon": {"ascending": "chevron-up", "descending": "chevron-down"}.get(order, "selector"),
    }


def layout(listing: Listing, actor: Actor) -> tuple[tuple[Column, ...], bool]:
    """The columns that the actor gets, and whether rows can be ticked."""
    return tuple(each for each in listing.columns if each.who(actor)), any(each.who(actor) for each in listing.bulk)


def rows_html(listing: Listing, actor: Actor, described: Sequence[Mapping[str, Any]]) -> list[SafeString]:
    columns, selectable = layout(listing, actor)
    return [_row(row, columns, selectable) for row in described]


def _row(row: Mapping[str, Any], columns: Sequence[Column], selectable: bool) -> SafeString:
    values = ((each.css, badges.text(each.cell(row) if callable(each.cell) else row[each.cell])) for each in columns)
    cells = mark_safe("".join([f'<td class="{css}">{escaped}</td>' for css, escaped in values]))
    if selectable:
        box = '<td class="pick"><input type="checkbox" name="picked" value="{}" aria-label="Select {}"></td>{}'
        cells = format_html(box, row["id"], row.get("name", row["id"]), cells)
    # The id lets a live update move the row, tick and all.
    return (
        format_html('<tr id="row-{}">{}</tr>', row["id"], cells) if "id" in row else format_html("<tr>{}</tr>", cells)
    )


def _control(request: PageRequest, control: Filter) -> SafeString:
    value = request.GET.get(control.name, "")
    if control.is_date:
        box = forms.DateInput({"type": "date", "class": "form-control"}).render(control.name, value)
        return format_html('<label class="date-filter">{}{}</label>', control.label, box)
    if control.choices is None:
        attrs = {"class": "form-control", "placeholder": control.label, "aria-label": control.label}
        return (Suggest(control.suggest, attrs) if control.suggest else forms.TextInput(attrs)).render(
            control.name, value
        )
    choices = dict(control.choices(request.actor) if callable(control.choices) else control.choices)
    choices = {"": f"Any {control.label.lower()}", **choices}
    choices.setdefault(value, value)
    options = ((key, " selected" if key == value else "", label) for key, label in choices.items())
    inside = format_html_join("", '<option value="{}"{}>{}</option>', options)
    return format_html(
        '<select class="form-select" name="{}" aria-label="{}">{}</select>', control.name, control.label, inside
    )


def _export(request: PageRequest, listing: Listing, rows: QuerySet) -> HttpResponse:
    format = request.GET["export"]
    if format not in CONTENT_TYPES:
        raise Invalid(f"Choose one of these formats: {', '.join(CONTENT_TYPES)}.")
    count = rows.count() if listing.source else len(rows)
    if count > MAX_EXPORTED:
        raise TooLarge(f"An export holds at most {MAX_EXPORTED:,} rows. Filter the list first.")
    if listing.export:
        columns, table = listing.export(request.actor, rows)
    else:
        parts = chunked(_keys_in_order(request, listing, rows, count), 2000)
        table = [row for keys in parts for row in _describe(request, listing, keys)]
        columns = list(table[0]) if table else []
    return download(write_table(columns, table, format), listing.nouns.replace(" ", "-"), format)


def changed_among(tx: Write, ids: Sequence[object], done: str, noun: str, nouns: str = "") -> Done:
    """Says `done` of those that the write changed, and counts the rest."""
    changed = len(tx.changed_ids().intersection(map(str, ids)))
    rest = f"{badges.counted(len(ids) - changed, noun, nouns)} needed no change." if changed < len(ids) else ""
    message = done.format(badges.counted(changed, noun, nouns)) if changed else "Nothing changed:"
    return Done(f"{message} {rest}".strip(), unchanged=f"Nothing changed: {rest}")


def _bulk(request: PageRequest, listing: Listing, rows: QuerySet, unfiltered: QuerySet) -> HttpResponse:
    action = next((each for each in listing.bulk if each.label == request.POST.get("bulk")), None)
    if action is None:
        raise Invalid("This list has no such action.")
    require(action.who, request.actor)
    try:
        chosen = rows if "everything" in request.POST else rows.filter(pk__in=request.POST.getlist("picked"))
        # Rows that were ticked under another search are not among those that this one shows.
        if earlier := request.POST.getlist("picked_earlier"):
            chosen = unfiltered.filter(Q(pk__in=chosen.values("pk")) | Q(pk__in=earlier))
    except (ValidationError, ValueError):
        raise Invalid("The selection holds something that is not an id.") from None
    keys = list(chosen.order_by(listing.order, "pk").values_list("pk", flat=True)[: action.most + 1])
    if not keys:
        raise Invalid(f"Select some {listing.nouns} first. Those that you chose may have changed meanwhile.")
    if len(keys) > action.most:
        raise TooLarge(
            f"{action.label} takes at most {action.most:,} {listing.nouns} at a time. Filter the list first."
        )
    these = badges.counted(len(keys), listing.noun, listing.nouns)
    names = ", ".join(map(str, _fetch(unfiltered, keys[:8]))) + (
        f" and {len(keys) - 8:,} more" if len(keys) > 8 else ""
    )

    def save(tx: Write, values: Values) -> Done:
        action.run(tx, _fetch(unfiltered, keys), values)
        return changed_among(tx, keys, action.done, listing.noun, listing.nouns)

    carried = [
        (name, value)
        for name in ("bulk", "picked", "picked_earlier", "everything")
        for value in request.POST.getlist(name)
    ]
    return form_view(
        request,
        action.form,
        title=f"{action.label}: {these}",
        question=f"{names}. {action.question}",
        submit=action.label,
        danger=action.danger,
        review=action.review,
        warning=action.warning,
        save=save,
        back=request.get_full_path(),
        carried=[*carried, ("confirmed", "yes")],
        version=(keys, f"The list changed meanwhile, and the selection is now {these}. Confirm again to go on."),
        opening="confirmed" not in request.POST,
    )
