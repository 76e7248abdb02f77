import json
import zipfile
from datetime import date

import pytest
import xlsxwriter

from app.bulk.errors import BatchError
from railbed.extract.table_readers import read_table
from railbed.extract.table_writers import FORMATS, write_table

TEXTS = [
    "=1+1",
    "@SUM(A1)",
    "-5.00",
    "007",
    'a, "b";\nc',
    "Zoë 東京",
    "<r><t>x</t></r>",
    "http://a.b",
]
ROWS = [{"id": "1", "text": "Tea, hot"}, {"id": "2", "text": "Two\nlines"}]


def cells(path):
    return [row.cells for row in read_table(path, "text")]


@pytest.mark.parametrize("suffix", FORMATS)
def test_text_comes_back_as_it_was_written(tmp_path, suffix):
    rows = [{"text": text, "none": None} for text in TEXTS]
    write_table(path := tmp_path / f"a{suffix}", ["text", "none"], rows)
    assert cells(path) == rows


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_damaged_table_is_a_clear_error(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(b"PK\xff\xfe not a table")
    with pytest.raises(BatchError, match=path.name):
        cells(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_missing_column_is_told_with_those_that_there_are(tmp_path, suffix):
    write_table(path := tmp_path / f"a{suffix}", ["id", "body"], [{"id": 1, "body": "a"}])
    with pytest.raises(BatchError, match=r"has no column `text`\. It has: id, body"):
        cells(path)


def test_a_spreadsheet_gets_no_formula(tmp_path):
    for name in ("a.csv", "a.xlsx"):
        write_table(tmp_path / name, ["=name"], [{"=name": each} for each in ("=1+1", "-5.00", -2)])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").split() == ["'=name", "'=1+1", "-5.00", "-2"]
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")


def test_excel_keeps_types_and_every_digit(tmp_path):
    row = {"text": "a", "count": 3, "on": date(2024, 1, 31), "paid": True, "id": 10**17 + 1}
    write_table(path := tmp_path / "a.xlsx", list(row), [row])
    assert cells(path) == [row | {"id": "100000000000000001"}]


def test_a_parquet_column_fits_rows_that_come_late(tmp_path):
    rows = [{"text": None, "price": 1, "items": [], "mixed": 1, "empty": {}}] * 1500
    last = {"text": "a", "price": 1.5, "items": [{"n": 1}], "mixed": "b", "empty": {}}
    write_table(path := tmp_path / "a.parquet", list(last), [*rows, last])
    assert cells(path)[-2:] == [rows[0] | {"mixed": "1", "empty": "{}"}, last | {"empty": "{}"}]


@pytest.mark.parametrize(
    "saved",
    [
        b'id;text\r\n1;Tea, hot\r\n2;"Two\r\nlines"\r\n',
        b'sep=;\nid;text\n1;Tea, hot\n2;"Two\nlines"',
        b'Text\nAll orders,\n\n id , text ,\n,,\n1, "Tea, hot",\n\n2,"Two\nlines",\n',
        'id\ttext\n1\tTea, hot\n2\t"Two\nlines"\n'.encode("utf-16"),
    ],
)
def test_a_csv_file_gives_the_same_rows_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "a.csv").write_bytes(saved)
    assert cells(path) == ROWS


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('id,text\n1,a\n2,"b\n3,c\n', "line 3: a quotation mark is not closed"),
        ("id,text,Text\n1,a,b\n", "two columns are named `text`"),
    ],
)
def test_an_ambiguous_csv_file_names_the_cause(tmp_path, saved, cause):
    (path := tmp_path / "a.csv").write_text(saved)
    with pytest.raises(BatchError, match=cause):
        cells(path)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_told_from_json_lines(tmp_path, indent):
    (path := tmp_path / "a.jsonl").write_text(json.dumps(ROWS, indent=indent))
    with pytest.raises(BatchError, match="object on each line, with no array"):
        cells(path)


def test_a_sheet_is_found_behind_a_cover_and_below_a_title(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet().write("A1", "Cover")
        sheet = book.add_worksheet()
        lines = [["Orders"], [], ROWS[0].keys(), ROWS[0].values(), [], ROWS[1].values()]
        for number, line in enumerate(lines):
            sheet.write_row(number, 1, line)
    assert cells(path) == ROWS
