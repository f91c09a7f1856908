from portal.api.kit.resources import Listed
from scheduler.queries.accounting import audit


class AuditLog(Listed):
    queries, view = audit, audit.AuditEntryView
    ordering = ("-id",)
