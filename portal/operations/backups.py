"""Copies every table to a file and back. The file does not depend on the kind of database."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError
from django.utils import timezone

from portal.operations import backup_file, schema
from portal.operations.backup_file import Header, Page
from scheduler.actions.accounting import restores
from scheduler.db import tables
from scheduler.db.reads import consistent_read
from scheduler.errors import Conflict, Invalid

PAGE_ROWS = 1000
# Django makes these itself, or they belong to the installation and not to its data.
_LEFT_ALONE = ("auth.", "contenttypes.", "operations.sharedkey")
# Not saved, and emptied by a restore: logins, failed logins, measured load, and the log that snapshots catch up from.
_EMPTIED = ("sessions.", "axes.", "scheduler.change", "scheduler.hostload", "scheduler.guestload")
_LEDGER = "scheduler.ledger"


def _tables() -> dict[str, Any]:
    models = schema.stored_models().get_models(include_auto_created=True)
    stored = {model._meta.label_lower: model for model in models if model._meta.managed and not model._meta.proxy}
    return {label: model for label, model in stored.items() if not label.startswith(_LEFT_ALONE)}


def back_up(target: IO[bytes]) -> int:
    """One moment's state, taken without holding up writers. It does not migrate, so it can precede an upgrade."""
    models = _tables()
    if _LEDGER not in models:
        raise Conflict("The database is empty. Check MOORAGE_DATA_DIR and MOORAGE_DATABASE_URL.")
    with consistent_read():
        header = Header(timezone.now().isoformat(timespec="seconds"), schema.applied())
        schema.require_known(header.migrations, "The database")
        saved = (model for label, model in models.items() if not label.startswith(_EMPTIED))
        return backup_file.write(target, header, (page for model in saved for page in _pages_of(model)))


def _pages_of(model: Any) -> Iterator[Page]:
    columns = [field.attname for field in model._meta.local_concrete_fields]
    key = model._meta.pk.attname
    rows = rest = model._base_manager.order_by(key).values_list(*columns)
    while page := list(rest[:PAGE_ROWS]):
        yield Page(model._meta.label_lower, columns, page)
        rest = rows.filter(pk__gt=page[-1][columns.index(key)])


def restore(file: Path, *, replace: bool) -> tuple[Header, int]:
    """All of it or none. The tables are brought to the backup's version, filled, and then migrated."""
    header = backup_file.check(file)
    schema.require_known(header.migrations, "The backup")
    if not replace and any(model._base_manager.exists() for model in _tables().values()):
        raise Conflict("The database holds data. Add --replace to discard it, or restore into an empty one.")
    schema.require_known(schema.applied(), "The database")
    if schema.applied() - header.migrations:
        raise Conflict("The backup is from an older Moorage than this database. Restore it into an empty one.")
    schema.migrate_up_to(header.migrations)
    try:
        rows = _load(file, header, _tables())
    except (IntegrityError, DataError, ValidationError, LookupError) as error:
        raise Invalid(f"The database refused the backup's rows, so nothing was restored: {error}") from None
    schema.migrate()
    return header, rows


def _load(file: Path, header: Header, models: dict[str, Any]) -> int:
    rows = 0
    ledgers = models.pop(_LEDGER).objects
    with tables.long_transaction():
        # The row is kept and locked, so that servers which are still running wait, and then see a new ledger.
        ledger = ledgers.select_for_update().get_or_create(pk=1)[0]
        reached = ledger.revision
        with tables.refilling(models.values()):
            for page in backup_file.pages(file):
                if page.table == _LEDGER:
                    ledger = ledgers.model(**dict(zip(page.columns, page.rows[0], strict=True)))
                else:
                    tables.insert_as_given(models[page.table], page.columns, page.rows)
                rows += len(page.rows)
        restores.begin_new_history(ledger, reached, datetime.fromisoformat(header.made_at))
    return rows
