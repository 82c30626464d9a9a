"""A number is read as it was meant, or not at all."""

import pytest

from edge_agent.errors import InputError
from edge_agent.historian.files import delimited
from edge_agent.historian.options import DecimalMark
from tests.historian.tables import cells, noted


def column(*texts, beside="1"):
    return "a\tb\n" + "".join(f"{text}\t{beside}\n" for text in texts)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("1,234.5", "1,234", "999"), [1234.5, 1234, 999]),
        (("1.234,5", "1.234", "999"), [1234.5, 1234, 999]),
        (("1,234,567", "12,345"), [1234567, 12345]),
        (("1,234", "0,5"), [1.234, 0.5]),
        (("1.234", "2.345"), [1.234, 2.345]),
        (("1 234,5", "1\u00a0234,5", "1'234,5"), [1234.5] * 3),
        (("−1.5", "(2.5)", "3.5-", "+4.5"), [-1.5, -2.5, -3.5, 4.5]),
        (("1,5E-3", "2,5e+2"), [0.0015, 250]),
        (("'1.5", '="2.5"', "３.５", "$4.5"), [1.5, 2.5, 3.5, 4.5]),
        (("1", "NaN", "inf", "-Infinity", "1e999", "#N/A", "#DIV/0!", "<0.1", "1.2.3", "2"), [1] + [None] * 8 + [2]),
        (("TRUE", "false", "On", "OFF", "1"), [1, 0, 1, 0, 1]),
        (("41.5", "Off", "42"), [41.5, None, 42]),
    ],
)
def test_spellings(read, texts, expected):
    assert cells(read(column(*texts)), "a") == expected


def test_the_rest_of_the_file_settles_a_column_that_cannot(read):
    assert cells(read(column("1,234", beside="0.5")), "a") == [1234]
    assert cells(read(column("1,234", beside="0,5")), "a") == [1.234]
    assert cells(read(column("1.234", beside="0,5")), "a") == [1234]


def test_evidence_counts_however_late_it_comes(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    assert cells(read(column(*["1.234"] * 200, "1.234,5")), "a")[0] == 1234


@pytest.mark.parametrize("text", [column("1,234", "2,345"), "a;b\n1.234;1\n2.345;2\n"])
def test_with_no_evidence_the_user_is_asked(read, text):
    with pytest.raises(InputError, match=r':2: "1[.,]234" in "a" .* --decimal'):
        read(text)
    assert {cells(read(text, decimal=mark), "a")[0] for mark in DecimalMark} == {1.234, 1234}


def test_numbers_mangled_by_a_spreadsheet_of_another_country_are_refused(read):
    with pytest.raises(InputError, match="another country"):
        read(column("33.738.230", "0.65", "591.265"))


def test_a_decimal_option_that_contradicts_the_file_is_refused(read):
    with pytest.raises(InputError, match="not written with a decimal comma"):
        read(column("1.5", "2.5"), decimal=DecimalMark.COMMA)


@pytest.mark.parametrize(("usual", "code"), [("1.234,5", "-9.999"), ("1,234.5", "-9,999")])
def test_a_missing_value_code_may_have_a_thousands_mark(read, usual, code):
    assert cells(read(f"a;b\n{usual};1\n{code};2\n{usual};4\n", missing=("-9999",)), "a") == [1234.5, None, 1234.5]


def test_a_missing_value_code_is_pointed_out_and_then_obeyed(read):
    text = column("1.5", "-9999.0", "2.5")
    assert noted(read(text), "--missing=-9999")
    assert cells(read(text, missing=("-9999",)), "a") == [1.5, None, 2.5]


def test_many_tags_with_empty_cells_share_one_note(read):
    rows = [[f"t{j}" for j in range(30)], ["1"] * 30, ["I/O Timeout", *[""] * 28, "2"], ["3"] * 30]
    assert read("".join(",".join(row) + "\n" for row in rows)).notes == (
        '"t0" is bad in 1 cell with no number ("I/O Timeout"), from line 3.',
        '28 tags have empty cells: "t1", "t2", "t3", "t4", "t5" and 23 more.',
    )
