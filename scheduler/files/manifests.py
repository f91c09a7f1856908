"""A manifest is one YAML or JSON mapping whose keys are kinds, each with the rows of an import file."""

from collections.abc import Mapping

from scheduler.files import limits
from scheduler.files.columns import KINDS
from scheduler.files.documents import to_table, yaml_documents
from scheduler.files.reading import text_of
from scheduler.files.records import ParsedFile, from_table
from scheduler.files.table import BadFile, bad_file, check_limit, shorten

APPLIED_KINDS = tuple(kind for kind in KINDS if kind not in ("volumes", "requests"))


def read_manifest(data: bytes, encoding: str | None = None) -> list[ParsedFile]:
    check_limit(len(data), limits.MAX_BYTES, "bytes")
    notes: list[str] = []
    sections: dict[str, object] = {}
    for document in yaml_documents(text_of(data, encoding, notes)):
        if not isinstance(document, dict):
            raise bad_file(f"The file must be a mapping with some of these keys: {', '.join(APPLIED_KINDS)}.")
        for key, rows in document.items():
            if (kind := key.strip().lower().replace("_", "-")) in sections:
                raise bad_file(f'The key "{shorten(key)}" is given twice. Put its items in one list.')
            sections[kind] = rows
    if not sections:
        raise bad_file("The file is empty.")
    files = read_sections(sections)
    files[0].notes[:0] = notes
    return files


def read_sections(sections: Mapping[str, object]) -> list[ParsedFile]:
    """In an order in which each may name those before it."""
    for key in sorted(sections.keys() - set(APPLIED_KINDS)):
        raise bad_file(f'"{shorten(key)}" is not one of these kinds: {", ".join(APPLIED_KINDS)}.')
    files = [_section(kind, sections[kind]) for kind in APPLIED_KINDS if kind in sections]
    check_limit(sum(len(file.records) for file in files), limits.MAX_ROWS, "rows")
    return files


def _section(kind: str, rows: object) -> ParsedFile:
    if not rows:
        return ParsedFile(kind, "YAML")
    names: dict[int, str] = {}
    try:
        table = to_table("YAML", kind, [rows])
        names = {row.number: str(name) for row in table.rows if (name := row.cells.get("name"))}
        return from_table(kind, table)
    except BadFile as refusal:
        raise refusal.in_section(kind, names) from None
