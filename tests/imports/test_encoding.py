import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.errors import Invalid
from scheduler.files.encoding import decode

NAMES = ["é", "zürich-1", "café", "Ñandú", "Straße", "l\u2019hôte", "€", "ÉÈ", "80°C"]
LAYOUTS = ["name\n{}", "name;vcpus\r\n{};4\r\n", '[{{"name": "{}"}}]', "name\n" + "node\n" * 50_000 + "{}\n"]


@pytest.mark.parametrize(
    ("encoding", "guess"),
    [
        *((name, None) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("cp1252", "Windows-1252"),
        ("utf-16-le", "UTF-16LE"),
        ("utf-16-be", "UTF-16BE"),
    ],
)
def test_one_accent_anywhere_is_read_right_and_a_guess_is_named(encoding, guess):
    for text in (layout.format(name) for layout in LAYOUTS for name in NAMES):
        notes = []
        assert decode(text.encode(encoding), None, notes) == text
        assert [guess in note for note in notes] == [True] if guess else notes == []


@settings(max_examples=500)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=12))
def test_valid_utf_8_is_never_taken_for_anything_else(name):
    notes = []
    assert (decode(f"name\n{name}".encode(), None, notes), notes) == (f"name\n{name}", [])


# In GBK, 木 has the bytes of a valid UTF-8 letter.
@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "щит"), ("gbk", "木"), ("shift_jis", "東京\\1")])
def test_a_named_encoding_outranks_a_guess_but_not_a_byte_order_mark(encoding, name):
    notes = []
    for saved_as in (encoding, "utf-8-sig", "utf-16"):
        assert decode(f"name\n{name}\n".encode(saved_as), encoding, notes) == f"name\n{name}\n"
    assert notes == []


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("utf-8", "Row 2: The file is not UTF-8"), ("klingon", "no text encoding"), ("punycode", "no text encoding")],
)
def test_a_named_encoding_that_cannot_be_right_is_refused(encoding, cause):
    with pytest.raises(Invalid, match=cause):
        decode("name\nzürich\n".encode("cp1252"), encoding, [])
