"""Columns that other tools' inventories use for capacity, such as `Cores` or `Total Memory (GB)`.

Leaving one out would give a host with no CPUs, so each is read, passed over for a better one, or refused. The result
always says which.
"""

import re
import unicodedata

from scheduler.files.columns import Column, find_column, header_for
from scheduler.files.table import Problem, Table, shorten

_VCPU = Column("resources", "VCPU")
_FILLERS = {"total", "num", "number", "no", "of", "count", "physical", "logical", "installed", "size", "capacity", "in"}
_SYNONYMS = {
    **dict.fromkeys(("core", "cores", "cpu cores", "threads", "cpu threads", "processors", "cpu s"), "vcpus"),
    **dict.fromkeys(("gpu", "gpus", "pgpu", "pgpus"), "resources:PGPU"),
    **dict.fromkeys(("vgpu", "vgpus"), "resources:VGPU"),
}
_NOUNS = {"mem": "memory", "storage": "disk"}
_PER_SOCKET = re.compile(r"cores? (s )?per (cpu|socket|processor)")
# In a VMware inventory made by RVTools, `# CPU` counts sockets and `# vCPUs` those that guests have.
_RVTOOLS = {"# CPU": None, "# vCPUs": None, "# Cores": _VCPU, "# Memory": Column("resources", "MEMORY_MB", "mb")}


def match(kind: str, table: Table) -> tuple[dict[str, Column | None], list[Problem]]:
    """The column of each header, or None for one that is left out."""
    headers = table.headers
    columns = {header: find_column(kind, header.strip()) for header in headers}
    if kind == "aggregates":
        return columns, []
    guesses = {header: _guess(kind, header) for header in headers if not columns[header]}
    guessed = {header: guess for header, guess in guesses.items() if guess and _has_numbers(table, header)}
    if kind == "hosts" and {"# CPU", "# Cores"} <= columns.keys():
        theirs = {header: column for header, column in _RVTOOLS.items() if header in columns}
        columns |= dict.fromkeys(theirs)
        guessed |= {header: column for header, column in theirs.items() if column}
    # `CPUs` may count sockets, cores or threads, so it does not outrank another count.
    vague = [header for header, column in columns.items() if column == _VCPU and "vcpu" not in header.lower()]
    certain = {column.path for header, column in columns.items() if column and header not in vague}
    for header, column in guessed.items():
        if column.path not in certain:
            columns[header] = column
            table.notes.append(f"The column {shorten(header)} was read as {header_for(column.field, column.key)}.")
    counts = [header for header in headers if columns[header] == _VCPU]
    doubts = [header for header in counts if header in guessed][: len(counts) - 1]
    if "# Cores" not in counts:
        doubts += [header for header in headers if _PER_SOCKET.fullmatch(_words(header)) or header == "# CPU"]
    if doubts and _VCPU.path not in certain and kind == "hosts":
        named = " and ".join(map(shorten, dict.fromkeys([*counts, *doubts])))
        message = f"{named} may count sockets, cores or threads. Put the number that guests may use in a column vcpus."
        return columns, [Problem(None, doubts[0], message)]
    return columns, []


def _words(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", header[:400]))
    return " ".join(re.findall(r"[^\W_]+|%", spaced.casefold()))


def _guess(kind: str, header: str) -> Column | None:
    words = " ".join(_NOUNS.get(word, word) for word in _words(header).split() if word not in _FILLERS)
    column = None if "%" in words else find_column(kind, _SYNONYMS.get(words, words))
    return column if column and column.field == "resources" and column.key else None


def _has_numbers(table: Table, header: str) -> bool:
    """A column such as `GPU` or `Storage` may hold models instead."""
    return any(str(row.cells.get(header)).lstrip()[:1].isdigit() for row in table.rows)
