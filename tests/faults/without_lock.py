"""`moorage` with the ledger's row lock taken out, to show that the harness notices."""

from django.db.models import QuerySet

from portal.cli import main

if __name__ == "__main__":
    QuerySet.select_for_update = lambda rows, **_: rows
    main()
