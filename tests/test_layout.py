"""The structure that docs/architecture.md describes."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
TOPICS = set(
    re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/architecture.md").read_text(), re.M)))
)


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("portal", "scheduler", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 400


def test_our_own_sql_is_in_one_folder():
    sources = [path for package in ("portal", "scheduler") for path in (ROOT / package).rglob("*.py")]
    with_sql = {path.parent for path in sources if re.search(r"\.cursor\(|RawSQL|\.raw\(|as_sql\(", path.read_text())}
    assert {folder for folder in with_sql if ROOT / "scheduler/db" not in (folder, *folder.parents)} == set()
    assert with_sql


def test_every_layer_has_only_the_documented_topics():
    for layer in ("scheduler/actions", "scheduler/queries", "portal/api", "portal/pages", "templates"):
        folders = {path.parent.name for pattern in ("*/*.py", "*/*.html") for path in (ROOT / layer).glob(pattern)}
        assert folders - TOPICS <= {"kit", "accounts", "templatetags"}, layer
