import contextlib
import csv
import io
import unicodedata

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scheduler.errors import Refusal, TooLarge
from scheduler.files import FORMATS, KINDS, read_file, write_table
from tests.imports.test_reading import SAME

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", "a;=1+1", "a\n=1+1", '"=1+1', "== 4"]
awkward = st.text(st.sampled_from("=+-@'\";,#[]\\\t\n aé1.:|") | st.characters(categories=["L", "P", "S"]), max_size=8)
labels = awkward.map(lambda text: unicodedata.normalize("NFC", text).strip()).filter(bool)


@pytest.mark.parametrize("format", ["csv", "tsv"])
@pytest.mark.parametrize("opened_with", [",", ";", "\t"])
def test_no_text_cell_starts_a_formula_whatever_the_spreadsheet_s_separator(format, opened_with):
    text = write_table(["name", "=header"], [[formula, f"x,{formula}"] for formula in FORMULAS], format).decode()
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=opened_with) for cell in row]
    assert len(cells) > len(FORMULAS)
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


def test_a_workbook_holds_text_and_numbers_but_no_formula():
    data = write_table(["name", "vcpus"], [[formula, 4] for formula in FORMULAS], "xlsx")
    rows = list(openpyxl.load_workbook(io.BytesIO(data)).active.iter_rows(min_row=2))
    assert [(name.value, name.data_type, vcpus.value) for name, vcpus in rows] == [(f, "s", 4) for f in FORMULAS]


def test_a_cell_too_long_for_a_workbook_is_refused_not_cut():
    row = ["all", [f"compute-{number}" for number in range(20_000)]]
    with pytest.raises(TooLarge, match="Row 2, column hosts"):
        write_table(["name", "hosts"], [row], "xlsx")
    assert read_file("aggregates", write_table(["name", "hosts"], [row], "csv")).records[0].fields["hosts"] == row[1]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow
@settings(max_examples=60)
@example(name="#N/A", value="#N/A", hosts=["#REF!"])
@example(name="a", value="#DIV/0!", hosts=["1\n1", "a\t\\b"])
@given(name=labels, value=labels, hosts=st.lists(labels, max_size=3, unique=True))
def test_what_is_written_reads_back_the_same(format, name, value, hosts):
    data = write_table(["name", "metadata:tag", "hosts"], [[name, value, hosts]], format)
    [record] = read_file("aggregates", data).records
    assert record.fields == {"name": name, "metadata": {"tag": value}, "hosts": hosts}


@settings(max_examples=600)
@given(
    kind=st.sampled_from(KINDS),
    form=st.sampled_from(sorted(SAME)),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4) | awkward.map(str.encode))),
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(kind, form, edits):
    data = SAME[form].encode() if isinstance(SAME[form], str) else SAME[form]
    for share, length, insert in edits:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + length :]
    with contextlib.suppress(Refusal):
        assert all(record.name for record in read_file(kind, data).records)
