"""What the manual says of the code is what the code has."""

import ast
import re

import pytest

from tests.docs import reference

ROOT = reference.DOCS.parent
SETTINGS = (reference.DOCS / "settings.md").read_text()


def test_the_generated_pages_are_fresh():
    stale = [name for name, text in reference.pages().items() if (reference.DOCS / name).read_text() != text]
    assert stale == [], f"Run: {reference.REGENERATE}"


def _defaults():
    """Of the settings whose default is written out in portal/settings.py."""
    for node in ast.walk(ast.parse((ROOT / "portal/settings.py").read_text())):
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name("options"), attr=reader),
                args=[ast.Constant(name), ast.Constant(default), *_],
            ) if reader != "url":
                yield name, str(default)


def test_the_settings_page_gives_the_defaults_of_the_code():
    documented = dict(re.findall(r"^\| `MOORAGE_(\w+)` \| `?(.*?)`? \|", SETTINGS, re.MULTILINE))
    defaults = dict(_defaults())
    assert len(defaults) > 20
    assert {name: documented.get(name) for name in defaults} == defaults


@pytest.fixture
def source():
    folders = ("portal", "scheduler", "tests", "benchmarks")
    return "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))


def test_the_settings_page_names_no_variable_that_nothing_reads(source):
    read = set(re.findall(r"MOORAGE_(\w+)", source)) | set(re.findall(r'options\.\w+\(\s*"(\w+)"', source))
    assert set(re.findall(r"`MOORAGE_(\w+)`", SETTINGS)) - read == set()
