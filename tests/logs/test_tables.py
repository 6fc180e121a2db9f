import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pessopt import InputError
from pessopt.logs import delimited
from pessopt.logs.tables import read_table

CLEAN = "size,colour,y\n1200.25,red,1\n-3.5,blue,2\n4,red,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", as_typed=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, as_typed)

    return read


def assert_clean(table):
    table = table.prepared(drop=())
    assert [name.lower() for name in table.names] == ["size", "colour", "y"]
    assert table.finite(table.column("size")).tolist() == [1200.25, -3.5, 4]
    (codes,), labels = table.labels(table.column("colour"))
    assert (codes.tolist(), labels) == ([1, 0, 1], ["blue", "red"])


SPELLINGS = {
    "clean": (CLEAN, [2, 3, 4]),
    "decimal commas": (SEMICOLONS, [2, 3, 4]),
    "semicolons with points": (CLEAN.replace(",", ";"), [2, 3, 4]),
    "grouped thousands": (SEMICOLONS.replace("1200", "1.200"), [2, 3, 4]),
    "quoted thousands": (CLEAN.replace("1200.25", '"1,200.25"'), [2, 3, 4]),
    "tabs": (CLEAN.replace(",", "\t"), [2, 3, 4]),
    "tabs with decimal commas": (SEMICOLONS.replace(";", "\t"), [2, 3, 4]),
    "byte-order mark": ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
    "old line ends": (CLEAN.replace("\n", "\r"), [2, 3, 4]),
    "padding and case": (CLEAN.replace(",", " , ").replace("size", "Size"), [2, 3, 4]),
    "typographic minus": (CLEAN.replace("-", "−"), [2, 3, 4]),
    "blank lines": ("\n" + CLEAN.replace("1\n", "1\n\n  \n,,\n") + "\n\n", [3, 7, 8]),
    "title": ("Sizes, by colour\n\n" + SEMICOLONS, [4, 5, 6]),
    "title as wide as the table": ("Sizes, site A, 2024\n\n" + CLEAN, [4, 5, 6]),
    "title wider than the table": ("Sizes, site A, May, 2024\n" + CLEAN, [3, 4, 5]),
    "padded title": ("Sizes,,\nExported,2024,\n,,\n" + CLEAN, [5, 6, 7]),
    "trailing separators": (CLEAN.replace("\n", ",\n"), [2, 3, 4]),
    "trailing separators below the header": (
        CLEAN.replace("\n", ",\n").replace("y,", "y"),
        [2, 3, 4],
    ),
    "row numbers": (",size,colour,y\n0,1200.25,red,1\n1,-3.5,blue,2\n2,4,red,3\n", [2, 3, 4]),
    "R's write.table": (
        '"size" "colour" "y"\n"a 1" 1200.25 "red" 1\n"b" -3.5 "blue" 2\n"c" 4 "red" 3\n',
        [2, 3, 4],
    ),
    "R's row names with commas": (
        "size,colour,y\n1,1200.25,red,1\n2,-3.5,blue,2\n3,4,red,3\n",
        [2, 3, 4],
    ),
    "aligned by spaces": ("  " + CLEAN.replace(",", "   ").replace("\n", " \n "), [2, 3, 4]),
    "line break in a cell": (CLEAN.replace("blue", '"blue\n"'), [2, 3, 5]),
}


@pytest.mark.parametrize("as_typed", [None, ()])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_alike_and_keep_their_lines(read, spelling, as_typed):
    text, lines = SPELLINGS[spelling]
    table = read(text, "table.txt", as_typed)
    assert_clean(table)
    assert table.places.tolist() == lines


def test_parquet_and_dataframes_read_alike(tmp_path):
    columns = {"size": [1200.25, -3.5, 4], "colour": ["red", "blue", "red"], "y": [1, 2, 3]}
    frame = pd.DataFrame(columns, index=[7, 3, 5])
    frame.to_parquet(tmp_path / "table.parquet")
    for source in (tmp_path / "table.parquet", frame, frame.convert_dtypes(), frame.astype(str)):
        assert_clean(read_table(source))


def test_a_space_may_stand_for_an_underscore(read):
    assert read("Next State,y\n1,2\n").column("next_state") == "Next State"


@pytest.mark.parametrize(
    "cells",
    [
        [[1, 2], None, [3, 4]],
        [(1, 2), None, (3, 4)],
        [np.array([[1], [2]]), None, np.array([[3], [4]])],
        pd.array([[1, 2], None, [3, 4]], pd.ArrowDtype(pa.list_(pa.int64()))),
    ],
)
def test_vector_columns_are_spread(cells):
    table = read_table(pd.DataFrame({"obs": cells})).spread()
    assert table.names == ["obs[0]", "obs[1]"]
    np.testing.assert_equal(table.frame().to_numpy(), [[1, 2], [np.nan, np.nan], [3, 4]])


def test_parquet_keeps_categories_lists_and_long_numbers(tmp_path):
    ids = pd.array([2**60 + 1, None], "Int64")
    frame = pd.DataFrame({"ward": pd.Categorical([3, 1]), "obs": [[1, 2], [3, 4]], "id": ids})
    frame.to_parquet(tmp_path / "table.parquet")
    table = read_table(tmp_path / "table.parquet").spread()
    assert table.is_text("ward") and table.names == ["ward", "obs[0]", "obs[1]", "id"]
    assert table.distinct("id")[1] == [2**60 + 1]


def test_a_workbook_reads_like_text_and_cites_its_rows(read, tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["Exported in May"])
    book.active.append(["by the lab"])
    sheet = book.create_sheet("figures")
    rows = [["Size", "colour", "y"], [1200.25, "red", "01"], [], [-3.5, "blue", 1], [4, "red", "?"]]
    for row in [[], ["Sizes by colour"], [], *rows]:
        sheet.append([None, *row])
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx")
    assert_clean(table)
    assert table.distinct("y")[1] == ["01", 1, "?"]
    with pytest.raises(InputError, match="row 8, column 'y' is blank"):
        table.finite("y")
    with pytest.raises(InputError, match="not a workbook"):
        read(CLEAN, "text.xlsx")


def test_compressed_text(read):
    packed = gzip.compress(CLEAN.encode())
    assert_clean(read(packed, "table.csv.gz"))
    with pytest.raises(InputError, match="damaged"):
        read(packed[:-12], "table.csv.gz")


def test_a_single_column_may_hold_spaces(read):
    assert read("state\nin repair\nworn out\n").distinct("state")[1] == ["in repair", "worn out"]


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-02", "2024-01-31"),
        ("2024-01-02T01:00+01:00", "2024-01-31 00:00:00Z"),
        ("02/01/2024", "31/01/2024"),
        ("1/2/2024", "1/31/2024"),
        ("1/2/24 12:00 AM", "1/31/24 12:00 AM"),
        ("02.01.2024", "31.01.2024"),
        ("2024/01/02", "2024/01/31"),
        ("2 Jan 2024", "31 Jan 2024"),
        ('"January 2, 2024"', '"January 31, 2024"'),
    ],
)
def test_a_date_is_its_days_since_1970(read, dates):
    table = read("day,y\n{},1\nNA,2\n{},3\n".format(*dates))
    np.testing.assert_equal(table.numbers("day"), [19724, np.nan, 19753])


def test_repeated_and_empty_names_become_distinct(read):
    table = read("a,a,,a.2\n1,2,3,4\n5,6,7,8\n")
    assert table.frame().iloc[0].to_dict() == {"a": 1, "a.3": 2, "column 3": 3, "a.2": 4}


def test_labels_sort_naturally_and_match_across_columns(read):
    table = read("a,b\n10,s10\n2,2\n\n2,s2\n")
    codes, labels = table.labels("a", "b")
    assert labels == [2, 10, "s2", "s10"]
    assert np.array(codes).tolist() == [[1, 0, 0], [3, 0, 2]]


@pytest.mark.parametrize("first", [2**60, 10**25])
def test_long_identifiers_stay_distinct(read, first):
    assert len(read(f"id,x\n{first},1\n\n{first + 1},2\n").labels("id")[1]) == 2


def test_none_is_a_label_among_labels_and_a_blank_among_numbers(read):
    table = read("drug,dose\nNone,None\nNA,NA\naspirin,2\n")
    assert table.labels("drug")[1] == ["aspirin", "NA", "None"]
    assert not table.is_text("dose")
    np.testing.assert_equal(table.numbers("dose"), [np.nan, np.nan, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("size,y\n", "no rows"),
        ("site,size\na,1\nb,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("size,y\n01/02/2024,1\n03/04/2024,2\n", "line 2, column 'size' .* could be swapped"),
        ("size,y\n2024-02-28,1\n2024-02-30,2\n", "line 3, column 'size' .* not a date"),
        (CLEAN + "5,red\n", "line 5 has 2 fields"),
        (CLEAN.replace("4,", "about 4,"), "line 4, column 'size' is 'about 4'"),
        (SEMICOLONS.replace("4;", "4.000;"), "line 4, column 'size' is '4.000'"),
        ("size\ty\n1,200\t1\n7\t2\n", "line 2, column 'size' is '1,200'"),
        (CLEAN.replace("-3.5", "inf"), "line 3, column 'size' is blank or not finite"),
        (CLEAN.replace(",2", ',"2'), "line 3 opens a quote"),
        (CLEAN.replace("blue", "bl\xe5").encode("latin-1"), "line 3 is not UTF-8"),
        (CLEAN.replace("size", "width"), "no column 'size', only width, colour, y"),
        (CLEAN.replace("size,colour", "Size,SIZE"), "could be any of"),
    ],
)
def test_faults_name_their_place(read, text, message):
    with pytest.raises(InputError, match=message):
        table = read(text)
        table.finite(table.column("size"))


def test_amounts_are_never_taken_for_labels(read):
    assert not read("price,y\n$3,1\n$4.50,2\n").is_text("price")


def test_missing_damaged_and_oversized_files_are_refused(read, tmp_path, monkeypatch):
    for name in ("absent.csv", "absent.parquet", ""):
        with pytest.raises(InputError, match="cannot read"):
            read_table(tmp_path / name)
    with pytest.raises(InputError, match="not a Parquet file"):
        read(CLEAN, "table.parquet")
    monkeypatch.setattr(delimited, "MAX_TEXT_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(CLEAN)
