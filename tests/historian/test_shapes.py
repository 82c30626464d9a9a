"""The same data in the shapes that historians, HMIs and spreadsheets give it."""

import zipfile
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from edge_agent.errors import InputError
from edge_agent.historian import limits
from edge_agent.historian.files import delimited, formats
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.read import read_history
from edge_agent.tags import Quality
from tests.historian.tables import MINUTE_NS, START, at, cells, long, noted, times, wide

EXPORTS = Path(__file__).parent / "exports"
A, B = [1.5, 2.25, 3.0], [10.0, 20.5, 30.0]


@pytest.mark.parametrize("block_characters", [8_000_000, 260])
@pytest.mark.parametrize("period_ns", [None, MINUTE_NS])
@pytest.mark.parametrize("path", sorted(EXPORTS.glob("[a-z]*.*")), ids=lambda path: path.name)
def test_each_export_reads_as_the_clean_table(path, period_ns, block_characters, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_characters)
    table = read_history([path], ReadOptions(period_ns=period_ns))
    assert table.tags == ("MillA.Feed", "MillA.DP", "MillA.Air")
    assert times(table) == [at(60 * minute) for minute in range(8)]
    assert cells(table, "MillA.Feed") == [41.5, 41.5, 41.5, 42.25, 42.25, 43, 43, 43]
    assert cells(table, "MillA.DP") == [4.51, 4.55, None, None, 4.62, 4.7, 4.68, 4.66]
    assert cells(table, "MillA.Air") == [63.2, 63.4, 63.1, 63.9, 64.2, 64.8, 64.7, 64.9]


BODY = "1.5,10\n2.25,20.5\n3,30\n"
UNTIMED = {
    "no last line end": "a,b\n" + BODY.strip(),
    "old Mac line ends": ("a,b\n" + BODY).replace("\n", "\r"),
    "byte-order mark": "\ufeffa,b\n" + BODY,
    "UTF-16": ("a,b\n" + BODY).encode("utf-16"),
    "decimal commas": "a;b\n1,5;10\n2,25;20,5\n3;30\n",
    "quoted decimal commas": 'a,b\n"1,5",10\n"2,25","20,5"\n3,30\n',
    "spaces before quotes": 'a, "b"\n1.5, "10"\n2.25, "20.5"\n3, "30"\n',
    "aligned with spaces": "   a     b\n 1.5    10\n2.25  20.5\n   3    30\n",
    "bars": "a|b\n" + BODY.replace(",", "|"),
    "separator line": "sep=;\na;b\n" + BODY.replace(",", ";"),
    "titles": "Mill A, March\nPlant:,Unit 3\nRows:,3\nExported,2026-03-14 08:00\n\na,b\n" + BODY,
    "title with no blank line": "Mill A export, unit 3\na,b\n" + BODY,
    "comments": "# made by hand\na,b\n1.5,10\n# restarted\n2.25,20.5\n3,30\n",
    "commented header": "# a,b\n" + BODY,
    "units row": "a,b\nt/h,kPa\n" + BODY,
    "dashes for units": "a,b\n-,-\n" + BODY,
    "descriptions and units": "a,b\nCoal feed,Mill pressure\n[t/h],[kPa]\n" + BODY,
    "units in cells": "a,b\n1.5 t/h,10%\n2.25 t/h,20.5%\n3 t/h,30%\n",
    "blank lines": "\na,b\n\n1.5,10\n  \n2.25,20.5\n\n3,30\n\n\n",
    "empty rows at the end": "a,b\n" + BODY + ",\n,\n",
    "trailing separators": "a,b,\n1.5,10,\n2.25,20.5,\n3,30,\n",
    "trailing separators in the data only": "a,b\n1.5,10,\n2.25,20.5,\n3,30,\n",
    "margin": ",,\n,a,b\n,1.5,10\n,2.25,20.5\n,3,30\n",
    "pandas index": ",a,b\n0,1.5,10\n1,2.25,20.5\n2,3,30\n",
    "named index": "Unnamed: 0,a,b\n7,1.5,10\n8,2.25,20.5\n11,3,30\n",
    "row numbers": "No.,a,b\n1,1.5,10\n2,2.25,20.5\n3,3,30\n",
    "footer": "a,b\n" + BODY + "\nAverage,20.17\nEnd of report\n",
    "labelled totals": ",a,b\n0,1.5,10\n1,2.25,20.5\n2,3,30\nTotal,6.75,60.5\n",
    "header again": "a,b\n1.5,10\na,b\n2.25,20.5\n3,30\n",
    "column twice": "a,b,a\n1.5,10,1.5\n2.25,20.5,2.25\n3,30,3\n",
    "remarks": 'a,b,remark\n1.5,10,"two\nlines, here"\n2.25,20.5,5" pipe\n3,30,\n',
    "cut off last row": "a,b\n" + BODY + "4.",
    "zeros after a power cut": "a,b\n" + BODY + "\0" * 500,
    "seconds from zero": "time,a,b\n0,1.5,10\n1,2.25,20.5\n2,3,30\n",
    "t": "t,a,b\n0.0,1.5,10\n1.0,2.25,20.5\n2.0,3,30\n",
}


@pytest.mark.parametrize("text", UNTIMED.values(), ids=UNTIMED)
def test_a_file_with_no_dates_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert (table.tags, table.has_time, table.time_ns.tolist()) == (("a", "b"), False, [0, 10**9, 2 * 10**9])
    assert (cells(table, "a"), cells(table, "b")) == (A, B)


T0, T1, T2 = (at(second) for second in (0, 60, 120))
TIMED = {
    "time last": f"a,b,when\n1.5,10,{T0}\n2.25,20.5,{T1}\n3,30,{T2}\n",
    "unnamed time": f",a,b\n{T0},1.5,10\n{T1},2.25,20.5\n{T2},3,30\n",
    "unordered and repeated": f"time,a,b\n{T2},3,30\n{T0},1.5,10\n{T1},2.25,20.5\n{T0},1.5,10\n",
    "corrected row": f"time,a,b\n{T0},1.5,10\n{T1},9,9\n{T1},2.25,20.5\n{T2},3,30\n",
    "a row per tag": f"time,a,b\n{T0},1.5,\n{T0},,10\n{T1},2.25,\n{T1},,20.5\n{T2},3,\n{T2},,30\n",
    "dated titles": f"{T0}\nFrom,{T0},\nTo,{T2},\ntime,a,b\n{T0},1.5,10\n{T1},2.25,20.5\n{T2},3,30\n",
    "summary": f"time,a,b\n{T0},1.5,10\n{T1},2.25,20.5\n{T2},3,30\nMin,1.5,10\nMax,3,30\n,2.25,20\n",
    "cut off last row": f"time,a,b\n{T0},1.5,10\n{T1},2.25,20.5\n{T2},3,30\n{at(180)},4",
    "tag, description, unit": f"Tag,a,b\nDescription,Coal feed,Mill dP\nUnit,t/h,kPa\n"
    f"{T0},1.5,10\n{T1},2.25,20.5\n{T2},3,30",
    "pairs": f"a Time,a ValueY,b Time,b ValueY\n{T0},1.5,{T0},10\n{T1},2.25,{T1},20.5\n{T2},3,{T2},30\n",
    "quality after each": f"time,a,Quality,b,Quality\n"
    f"{T0},1.5,Good,10,Good\n{T1},2.25,Good,20.5,Good\n{T2},3,Good,30,Good",
    "long, own words": f"when,what,reading,remark\n{T0},a,1.5,x\n{T0},b,10,x\n"
    f"{T1},a,2.25,x\n{T1},b,20.5,x\n{T2},a,3,x\n{T2},b,30,x",
    "long, no known word": f"when,what,y\n{T0},a,1.5\n{T0},b,10\n{T1},a,2.25\n{T1},b,20.5\n{T2},a,3\n{T2},b,30\n",
}


@pytest.mark.parametrize("text", TIMED.values(), ids=TIMED)
def test_a_dated_file_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert (table.tags, times(table), cells(table, "a"), cells(table, "b")) == (("a", "b"), [T0, T1, T2], A, B)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no row of numbers"),
        (BODY, "no row of names"),
        ("a,b\n1,2,3\n", "no whole rows"),
        ("a,b\n1,5,10,5\n2,5,20,5\n3,5,30,5\n", "decimal comma"),
        ("a,b,c\n1,5,10,5\n2,5,20,5\n3,5,30,5\n", r":2: .* more cells than the header's 3"),
        ("a,b,a\n1,2,3\n4,5,6\n", ':1: two columns are named "a"'),
        ('a,b\n1,2\n"3,4\n5,6\n7,8\n', ":3: a quotation mark"),
        ('a,b\n1,2\n"3,4\n5,6\n7",8\n', ":3: a quotation mark"),
        ("a,b\n1,2\n3,4\nb,a\n5,6\n", ":4: a second table"),
        ("tag,value\na,1\nb,2\n", "no column gives the time"),
        ("a,b\n1 kPa,2\n1000 Pa,3\n", "several units"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"PAR1 and no more", "cannot be read as a Parquet"),
        (b"PK\3\4 and no more", "cannot be read as a workbook"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_without_a_time_column_every_row_is_a_tick_even_if_empty_or_damaged(read):
    table = read("a,b\n,\n1,2\n,\nBad,Bad\n3,4,5\n6,7\n", period_ns=MINUTE_NS)
    assert cells(table, "a") == [None, 1, None, None, None, 6]
    assert table.time_ns.tolist() == [minute * MINUTE_NS for minute in range(6)]
    assert noted(table, "Dropped 1 row (line 6): more cells")


def test_a_row_cut_short_in_the_middle_gives_no_number(read):
    rows = [f"{at(second)},41.5,63.2" for second in range(300)]
    rows[100] = f"{at(100)},4"
    table = read("\n".join(["time,a,b", *rows, ""]))
    assert 4 not in cells(table, "a")
    assert noted(table, "line 102")


def test_a_file_that_stops_in_the_middle_of_its_last_number(read):
    rows = "a,b\n" + "41.5,63.2\n" * 20
    assert [cells(read(rows + end), "b")[-1] for end in ("41.5,6", "41.5,64", "41.5,6\n")] == [63.2, 64, 6]


@pytest.mark.parametrize("tags", [("10FIC1001", "20TT12"), ("MILL-1-20", "PUMP 2 10")])
def test_instrument_numbers_are_not_dates(read, tags):
    assert read(f"{tags[0]},{tags[1]}\n1,2\n").tags == tags
    assert read(long([(second, tag, 1) for second in range(3) for tag in tags])).tags == tags


def test_a_writer_may_leave_out_empty_cells_at_the_end(read):
    assert cells(read("a,b,c\n1,2,3\n4,5\n6,7\n8,9,1\n"), "b") == [2, 5, 7, 9]


def test_totals_with_no_label_are_not_a_tick(read):
    assert len(read("a,b\n" + "1.5,2\n2.5,3\n" * 5 + "20,25\n")) == 10


def test_tags_that_only_look_like_bookkeeping_are_kept(read):
    table = read(
        "T,quality,pump,pump_status,residence_time,n\n" + "20.5,0.93,5,1,31,1480\n20.1,0.95,6,0,32,1478\n" * 15
    )
    assert table.tags == ("T", "quality", "pump", "pump_status", "residence_time", "n")


def test_a_counter_of_any_name_in_the_first_column_is_no_tag(read):
    table = read("k,a\n" + "".join(f"{row},{row % 7}\n" for row in range(1, 31)))
    assert table.tags == ("a",)
    with pytest.raises(InputError, match="counts the rows"):
        table.column("k")


def test_numbers_can_name_tags(read):
    assert read(wide("101,102", [(0, 1.5, 2), (1, 2.5, 3)])).tags == ("101", "102")


def test_units_come_from_a_row_a_heading_or_a_column(read):
    assert read_history([EXPORTS / "spreadsheet-german.csv"], ReadOptions()).units["MillA.DP"] == "kPa"
    assert read("a [°C],b[3],c (m³/h)\n1,2,3\n".encode("cp1252")).units == {"a": "°C", "c (m³/h)": "m³/h"}
    assert read(wide("tag,value,unit", [(0, "a", 1, "kPa"), (1, "a", 2, "kPa")])).units == {"a": "kPa"}


def test_another_code_page_is_named(read):
    assert read("给煤量,风量\n1,2\n".encode("gbk"), encoding="gbk").tags == ("给煤量", "风量")


def test_an_accent_late_in_a_file_is_read(read):
    text = long([(second, "a", 1) for second in range(4000)] + [(4000, "Mühle", 2)])
    assert read(text.encode("cp1252")).tags == read(text).tags == ("a", "Mühle")


@pytest.mark.parametrize(
    ("heading", "good", "uncertain", "bad"),
    [
        ("a.quality", "good", "uncertain", "bad"),
        ("a Status", "Good_LocalOverride", "UncertainLastUsableValue", "BadSensorFailure"),
        ("a_Quality", 192, 64, 0),
        ("a.StatusCode", 0, "0x40900000", 2156593152),
    ],
)
def test_quality_columns(read, heading, good, uncertain, bad):
    table = read(wide(f"a,{heading}", [(0, 1, good), (1, 2, uncertain), (2, 3, bad), (3, 4, good)]))
    assert (table.tags, cells(table, "a")) == (("a",), [1, 2, None, 4])
    assert table.qualities[:, 0].tolist() == [Quality.GOOD, Quality.UNCERTAIN, Quality.BAD, Quality.GOOD]


def test_whether_0_or_1_is_good_is_not_guessed(read):
    text = wide("tag,value,quality", [(0, "a", 5, 0), (1, "a", 6, 1), (2, "a", 7, 0)])
    with pytest.raises(InputError, match="--good-quality"):
        read(text)
    assert cells(read(text, good_quality=("0",)), "a") == [5, None, 7]


def test_only_the_tags_asked_for_can_cause_trouble(read):
    table = read('a,b,b,c\n1,2,3,"1,234"\n4,5,6,"2,345"\n', tags=("a", "absent"))
    assert (table.tags, table.other_tags) == (("a",), ("b", "c"))


def test_files_join_by_time_and_by_tag(read):
    table = read(wide("a", [(2, 3), (3, 4)]), wide("a", [(0, 1), (1, 2), (2, 3)]), wide("b", [(1, 7), (2, 8)]))
    assert (cells(table, "a"), cells(table, "b")) == ([1, 2, 3, 4], [None, 7, 8, None])


def test_files_with_no_time_follow_each_other_with_a_gap(read):
    table = read("a,b\n1,2\n3,4\n", "b,a\n6,5\n8,7\n")
    assert (cells(table, "a"), table.starts.tolist()) == ([1, 3, 5, 7], [True, False, True, False])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((wide("a", [(0, 1)]), "a\n1\n"), "only one of them has timestamps"),
        ((wide("a [kPa]", [(0, 1)]), wide("a [Pa]", [(1, 1000)])), "different units"),
        ((wide("a", [(s, 1) for s in range(9)]), wide("a", [(s, 2) for s in range(9)])), "different machines"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return [path]


def test_a_workbook_keeps_every_digit_and_the_seconds_that_it_does_not_show(tmp_path):
    values = [1.234567890123e-12, 1.234, 1234.5678901234]
    rows = [(datetime(2026, 3, 14), time(8, 0, second), value, "4,5") for second, value in enumerate(values)]
    sheets = {"Cover": [("Mill A",), ("Rows", 3)], "Data": [("Mill A",), (), ("Date", "Time", "a", "b"), *rows]}
    table = read_history(write_workbook(tmp_path / "mill.xlsx", sheets), ReadOptions())
    assert (times(table), cells(table, "a"), cells(table, "b")) == ([at(0), at(1), at(2)], values, [4.5] * 3)


def test_the_user_chooses_between_sheets_of_data(tmp_path):
    paths = write_workbook(tmp_path / "mills.xlsx", {"A": [("a",), (1,), (2,)], "B": [("a",), (3,), (4,)]})
    with pytest.raises(InputError, match=r'"A", "B"\. Choose one with --sheet'):
        read_history(paths, ReadOptions())
    assert cells(read_history(paths, ReadOptions(sheet="B")), "a") == [3, 4]


def test_parquet_of_any_types(tmp_path):
    values = np.random.default_rng(0).normal(size=3)
    moments = pl.Series([START + timedelta(minutes=minute) for minute in range(3)])
    columns = {"when": moments.dt.replace_time_zone("Asia/Shanghai"), "a": values, "on": [True, None, False]}
    pl.DataFrame({**columns, "spectrum": [[1], [2], [3]]}).write_parquet(tmp_path / "mill[1].parquet")
    table = read_history([tmp_path / "mill[1].parquet"], ReadOptions())
    assert (table.tags, cells(table, "a"), cells(table, "on")) == (("a", "on"), values.tolist(), [1, None, 0])
    assert times(table)[0] == "2026-03-14T00:00:00"


def test_too_many_ticks_are_refused_before_they_are_made(read):
    with pytest.raises(InputError, match="longer --period"):
        read(wide("a", [(day * 86_400, 1) for day in range(30)]), period_ns=1_000_000)


def test_too_many_values_are_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES", 5)
    with pytest.raises(InputError, match="ticks of 2 tags make more than 5 values"):
        read("a,b\n" + BODY)
    with pytest.raises(InputError, match="brings the data to more than 15 values"):
        read("a,b\n" + 3 * BODY)


def test_a_workbook_too_large_to_load_is_refused(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "stray.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="reaches cell XFD1048576"):
        read_history([tmp_path / "stray.xlsx"], ReadOptions())
    monkeypatch.setattr(formats, "MOST_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over 1,000 bytes"):
        read_history([tmp_path / "stray.xlsx"], ReadOptions())


def test_a_missing_file_a_folder_and_an_archive_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export.csv", "a\n1\n")
    for name, message in (("absent.csv", "No such file"), ("", "is a folder"), ("export.zip", "Unpack it")):
        with pytest.raises(InputError, match=message):
            read_history([tmp_path / name], ReadOptions())
