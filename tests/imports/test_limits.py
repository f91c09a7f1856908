import pytest

from scheduler.errors import Refusal, TooLarge
from scheduler.files import limits
from tests.imports.test_reading import GRID, parse, with_sheet_xml, workbook


def aliases(leaf, levels):
    lines = [f"k0: &k0 {leaf}"] + [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 10)}]" for n in range(1, levels)]
    return "\n".join(lines)


def sheet_with(old, new):
    return with_sheet_xml(workbook(S=GRID), lambda xml: xml.replace(old, new))


PAST_A_LIMIT = {
    "bytes": lambda: b"name\n" + b"a" * limits.MAX_BYTES,
    "rows": lambda: "name\n" + "a\n" * (limits.MAX_ROWS + 1),
    "columns": lambda: "name," + ",".join(f"facts:{n}" for n in range(limits.MAX_COLUMNS)),
    "cells": lambda: "name,vcpus\n" + "," * limits.MAX_CELLS,
    "levels": lambda: "[" * 11 + "]" * 11,
    "levels deep": lambda: "[" * 100_000,
    "nests": lambda: "a: " + "[" * 100_000,
    "values with its aliases": lambda: aliases("x", 9),
    "characters with its aliases": lambda: aliases("x" * 10_000, 5),
    "bytes unpacked": lambda: sheet_with(b"<sheetData>", b"<sheetData>" + b" " * limits.MAX_UNPACKED_BYTES),
    "1,048,576 rows": lambda: sheet_with(b'<row r="3"', b'<row r="99999999999"'),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_and_the_limit_named(limit):
    with pytest.raises(TooLarge, match=limit):
        parse(PAST_A_LIMIT[limit]())


def test_xml_entities_in_a_workbook_are_not_expanded():
    declaration = b'<!DOCTYPE x [<!ENTITY a "node-3">]>'
    data = with_sheet_xml(workbook(S=GRID), lambda xml: declaration + xml.replace(b"node-2", b"&a;"))
    with pytest.raises(Refusal, match="damaged"):
        parse(data)


def test_a_yaml_tag_builds_no_object():
    [record] = parse("- name: !!python/name:os.getcwd plain\n").records
    assert record.name == "plain"
