"""Files as people save them give the same records as clean ones."""

import io
import json
import zipfile
from datetime import date

import openpyxl
import pytest
import yaml

from scheduler.files import BadFile, read_file

CLEAN = (
    "name,vcpus,memory_mb,disk_gb,traits,enabled,allocation_ratio:VCPU\n"
    'zürich-1,64,65536,2048,"HW_CPU_X86_AVX2,CUSTOM_FAST",true,1.5\n'
    "node-2,8,4096,,,false,\n"
)
SEMICOLONS = (
    "name;vcpus;memory_mb;disk_gb;traits;enabled;allocation_ratio:VCPU\n"
    "zürich-1;64;65536;2048;HW_CPU_X86_AVX2,CUSTOM_FAST;true;1,5\n"
    "node-2;8;4096;;;false;\n"
)
YAML = """
# The fleet
hosts:
  - &big
    name: zürich-1
    inventory: {VCPU: {total: 64, allocation_ratio: 1.5}, MEMORY_MB: 64 GB, DISK_GB: 2 TB}
    traits: [HW_CPU_X86_AVX2, CUSTOM_FAST]
    enabled: yes
  - <<: *big
    name: node-2
    inventory: {VCPU: {total: 8, allocation_ratio: }, MEMORY_MB: 4096, DISK_GB: 0}
    traits: []
    enabled: no
"""
EXPECTED = [
    {
        "name": "zürich-1",
        "resources": {"VCPU": 64, "MEMORY_MB": 65536, "DISK_GB": 2048},
        "traits": ["HW_CPU_X86_AVX2", "CUSTOM_FAST"],
        "enabled": True,
        "allocation_ratio": {"VCPU": 1.5},
    },
    {
        "name": "node-2",
        "resources": {"VCPU": 8, "MEMORY_MB": 4096, "DISK_GB": 0},
        "traits": [],
        "enabled": False,
        "allocation_ratio": {"VCPU": None},
    },
]
HEADER, BODY = CLEAN.split("\n", 1)
GRID = [
    HEADER.split(","),
    ["zürich-1", 64, 65536.0, 2048, "HW_CPU_X86_AVX2,CUSTOM_FAST", True, 1.5],
    ["node-2", 8, 4096, None, None, False],
]
ITEMS = [dict(zip(GRID[0], [*row, None], strict=False)) for row in GRID[1:]]


def workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def with_sheet_xml(data, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name.endswith("sheet1.xml") else source.read(name))
    return out.getvalue()


def parse(data, kind="hosts", **options):
    return read_file(kind, data.encode() if isinstance(data, str) else data, **options)


def fields(data, kind="hosts", **options):
    return [record.fields for record in parse(data, kind, **options).records]


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("65536", "65.536").replace("4096", "4.096"),
    "thousands spaces": SEMICOLONS.replace("65536", "65\u00a0536"),
    "thousands commas": CLEAN.replace("65536", '"65,536"'),
    "thousands commas between tabs": SEMICOLONS.replace(";", "\t").replace("65536", "65,536").replace("1,5", "1.500"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": SEMICOLONS.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "capitals": HEADER.upper() + "\n" + BODY,
    "words": "Host name, vCPUs ,Memory (MB),Disk GB,Traits,Enabled,CPU allocation ratio\n" + BODY,
    "title and blank rows": "Hosts: March\n\n" + CLEAN.replace("\nnode", "\n,,,\n  \nnode") + "\n,,,,,,\n",
    "export details": "Name,Fleet report\n# Exported today\n" + CLEAN,
    "units in cells": CLEAN.replace("65536", "64 GB").replace("2048", "2TiB").replace("4096", "4g"),
    "units in the header": CLEAN.replace("memory_mb", "RAM (GiB)").replace("65536", "64").replace("4096", "4"),
    "a row of units": HEADER.replace("memory_mb", "memory") + "\n,-,MB,GB,,,\n" + BODY,
    "whole numbers with a point": CLEAN.replace(",64,", ",64.0,").replace("65536", "6.5536E+04"),
    "joined files": CLEAN.replace("\nnode", f"\n{HEADER}\nnode"),
    "totals": CLEAN + "Total,72,69632,2048,,,\n",
    "a row commented out": CLEAN + "#node-3,8,4096,,,false,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "text table": "+--+\n" + "".join(f"| {line.replace(';', ' | ')} |\n+--+\n" for line in SEMICOLONS.splitlines()),
    "xlsx": workbook(Sheet=GRID),
    "xlsx with a title and other sheets": workbook(Notes=[["name"], ["x"]], Hosts=[["Fleet"], [], *GRID]),
    "json": json.dumps(ITEMS),
    "json from rest": json.dumps({"results": ITEMS, "next": None}).encode("utf-16"),
    "json lines": "\n".join(map(json.dumps, ITEMS)),
    "json by name": json.dumps({item["name"]: {k: v for k, v in item.items() if k != "name"} for item in ITEMS}),
    "yaml with anchors": YAML,
    "yaml in flow style": yaml.safe_dump(ITEMS, default_flow_style=True, sort_keys=False),
    "a DOS end mark": CLEAN + "\x1a",
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_records(form):
    assert fields(SAME[form]) == EXPECTED


REFUSED = {
    "a word for a number": ("name,vcpus\n\na,lots\n", 3, "vcpus", "not a number"),
    "a fraction": ("name,vcpus\na,1.125\n", 2, "vcpus", "not a whole number"),
    "a negative": ("name,vcpus\na,-4\n", 2, "vcpus", "negative"),
    "thousands or decimals": ("name;disk_gb\na;2.000\n", 2, "disk_gb", "could be 2000 or 2"),
    "no unit": ("name,RAM\na,256\n", 2, "RAM", "could be MB or GB"),
    "a unit on a count": ("name,vcpus\na,4 GB\n", 2, "vcpus", "unit"),
    "not a boolean": ("name,enabled\na,maybe\n", 2, "enabled", "neither true nor false"),
    "a slip in a header": ("name,memroy_mb\na,1\n", None, "memroy_mb", "Rename it to memory_mb"),
    "a header twice": ("name,vcpus,vcpus\na,1,2\n", 1, "vcpus", "Two columns"),
    "two spellings that disagree": ("name,vcpus,resources:VCPU\na,1,2\n", 2, "resources:VCPU", "means the same"),
    "a name twice": ("name\na\nb\na\n", 4, "name", "also in row 2"),
    "no name": ("name,vcpus\n,4\n", 2, "name", "missing"),
    "no header": ("a,4\nb,8\n", None, None, "No column is called name"),
    "a list with no quotes": ("name,traits\na,CUSTOM_A,CUSTOM_B\n", 2, None, "more cells"),
    "an open quote": ('name,traits\na,\nb,"CUSTOM_A\nc,\n', 3, None, "quote is not closed"),
    "a control character": ("name\na\x1b[0m\n" + "\n" * 100, 2, "name", "control character"),
    "many control characters": ("name\na\x1b[0m\n", None, None, "control characters"),
    "a stray backslash in a list": ('name;aggregates\na;["c:\\x"]\n', 2, "aggregates", "backslash"),
    "a spreadsheet error": ("name,aggregates\na,#N/A\n", 2, "aggregates", "spreadsheet error"),
    "another code page": ("name\nサーバー\n".encode("cp932"), None, None, "name its encoding"),
    "empty": (" \n", None, None, "empty"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1", None, None, "old xls"),
    "a cut workbook": (workbook(Sheet=GRID)[:900], None, None, "damaged"),
    "two likely sheets": (workbook(A=GRID, B=GRID), None, None, "Several sheets"),
    "a formula never computed": (workbook(S=[["name", "vcpus"], ["a", "=2*4"]]), 2, "vcpus", "no saved result"),
    "a name that became a date": (workbook(S=[["name"], [date(2026, 1, 2)]]), 2, "name", "into a date"),
    "cut json": ('[{"name": "a"},\n{"name": "b"', None, None, "ends too soon"),
    "a comment in json": ('// Hosts\n[{"name": "a"}]', None, None, "allows no comments"),
    "a json key twice": ('[{"name": "a", "vcpus": 1, "vcpus": 2}]', None, None, "given twice"),
    "a lone surrogate": ('[{"name": "a\\ud800"}]', 1, "name", "control character"),
    "true for a number": ('[{"name": "a"}, {"name": "b", "vcpus": true}]', 2, "vcpus", "not a number"),
    "yaml with a tab": ("- name: a\n\tvcpus: 1\n", None, None, "broken at line 2"),
    "an alias inside its anchor": ("- &a [*a]\n", None, None, "no finished anchor"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_fault_is_named_with_its_place(case):
    data, row, column, cause = REFUSED[case]
    with pytest.raises(BadFile) as refusal:
        parse(data)
    [problem] = refusal.value.problems
    assert (problem.row, problem.column) == (row, column)
    assert cause in problem.message


def test_all_faults_are_told_at_once():
    with pytest.raises(BadFile) as refusal:
        parse("name,vcpus,enabled\na,x,y?\nb,1,\nc,z,\n")
    assert list(refusal.value.errors) == ["row 2, column vcpus", "row 2, column enabled", "row 4, column vcpus"]


def test_an_unknown_column_is_left_out_with_a_note():
    parsed = parse("name,Owner\na,lab\n")
    assert parsed.records[0].fields == {"name": "a"}
    assert "Owner" in parsed.notes[0]


def test_converted_sizes_round_down_for_hosts_and_up_for_flavors():
    text = "name,disk_gb\na,1.92 TB\n"
    assert fields(text)[0]["resources"] == {"DISK_GB": 1966}
    assert fields(text, "flavors")[0]["resources"] == {"DISK_GB": 1967}


def test_a_decimal_comma_in_a_ratio_is_not_a_list_but_one_in_a_tag_is():
    [aggregate] = fields("name;metadata:cpu_allocation_ratio;metadata:rows\na;1,5;1,5\n", "aggregates")
    assert aggregate["metadata"] == {"cpu_allocation_ratio": "1.5", "rows": "1,5"}


def test_keys_keep_their_case_unless_the_whole_header_was_recased():
    [flavor] = fields("name,extra_specs:SSD,EXTRA_SPECS:RACK,Extra_Specs:Trait:Custom_A\na,1,2,required\n", "flavors")
    assert flavor["extra_specs"] == {"SSD": "1", "rack": "2", "trait:CUSTOM_A": "required"}


def test_yaml_and_json_keep_values_as_written():
    expected = [{"name": "010", "metadata": {"country": "no", "version": "1.10"}}]
    assert fields("- name: 010\n  metadata: {country: no, version: 1.10}\n", "aggregates") == expected
    assert fields('{"name": "010", "metadata": {"country": "no", "version": 1.10}}', "aggregates") == expected


def test_a_merged_cell_belongs_to_each_of_its_rows():
    data = workbook(merge="B2:B3", S=[["name", "aggregates"], ["a", "rack-1"], ["b"], ["c"]])
    assert [host["aggregates"] for host in fields(data)] == [["rack-1"], ["rack-1"], []]


def test_a_formula_gives_its_saved_result():
    data = workbook(S=[["name", "vcpus"], ["a", "=2*4"]])
    saved = with_sheet_xml(data, lambda xml: xml.replace(b"<v />", b"<v>8</v>").replace(b"<v></v>", b"<v>8</v>"))
    assert fields(saved)[0]["resources"] == {"VCPU": 8}


@pytest.mark.parametrize(
    ("hosts", "properties"),
    [("['h1', 'h2']", "{'ssd': 'true', 'hw:disk': 'a, b'}"), ("h1, h2", "ssd='true', hw:disk='a, b'")],
)
def test_the_openstack_client_s_csv_is_read(hosts, properties):
    text = f'"ID","Name","Availability Zone","Properties","Hosts"\n1,"fast","az1","{properties}","{hosts}"\n'
    assert fields(text, "aggregates") == [
        {"name": "fast", "zone": "az1", "metadata": {"ssd": "true", "hw:disk": "a, b"}, "hosts": ["h1", "h2"]}
    ]


def test_a_nova_flavor_claims_root_ephemeral_and_swap_as_disk():
    flavor = {"ID": "1", "Name": "m", "RAM": 512, "Disk": 10, "Ephemeral": 5, "Swap": 1500, "Is Public": False}
    parsed = parse(json.dumps([flavor]), "flavors")
    assert parsed.records[0].fields == {"name": "m", "resources": {"MEMORY_MB": 512, "DISK_GB": 17}, "public": False}


def test_a_row_of_total_quotas_is_no_project():
    parsed = parse("name,quota:VCPU\na,2\nb,\nc,3\nTotal,5\n", "projects")
    assert ([record.name for record in parsed.records], parsed.notes) == (
        ["a", "b", "c"],
        ["Row 5 holds totals and was left out."],
    )
