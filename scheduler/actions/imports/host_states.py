"""The words in which other tools say whether a host can take work."""

from scheduler.files.values import FALSE, TRUE, keyword

REASON = "Imported with "
_WORKING = {
    *("up", "enabled", "active", "online", "connected", "ready", "ok", "on", "poweredon", "running", "available"),
    *("healthy", "inservice", "inuse", "production", "unmanaged"),
}
_NOT_WORKING = {
    *("down", "disabled", "inactive", "offline", "disconnected", "notresponding", "nonresponsive", "notready"),
    *("off", "poweredoff", "standby", "stopped", "unreachable", "unavailable", "failed", "error", "broken", "dead"),
    *("maintenance", "inmaintenance", "drain", "drained", "draining", "ready,schedulingdisabled", "outofservice"),
    *("planned", "staged", "decommissioning", "decommissioned", "retired", "cleaning", "cleanfailed", "withheld"),
}
_STATES = dict.fromkeys(_WORKING | TRUE, True) | dict.fromkeys(_NOT_WORKING | FALSE, False)
_FLAGS = dict.fromkeys(FALSE, True) | dict.fromkeys(TRUE, False)


def takes_work(column: str, text: str) -> bool | None:
    """None for a word that is not known. A column is either a `state` or `status`, or a flag such as `maintenance`."""
    word = keyword(text)
    if column.endswith(("state", "status")):
        return _STATES.get(word)
    return _FLAGS.get(word)
