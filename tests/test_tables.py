import csv
import io
import math

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundmem as gm
from groundmem import tables
from groundmem.tables import TableError, read_table, write_table
from groundmem.text import decode

CLEAN = "name,x,count\nZoë,0.5,1000\nb,-1.25,2\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n", "\n  \n")),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Trials of May,,\n,,\n# by: us\n" + CLEAN + "Total,-0.75,1002\n",
        f"```csv\n{CLEAN}```\n",
        " Name ;X;COUNT\n;[m];-\nZoe\u0308 ;0,5;1.000\nb;-1,25;2\n",
        "Lab A, May\nname;x;count\nZoë;0,5;1\u00a0000\nb;\u22121,25;2,0\n",
        'name,x,count\nZoë,5e-1,"1,000"\nb,-1.25,\uff12',
        'name,x,count\nZoë,"0,5",1000\nb,"-1,25",2',
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, content):
    table = read(content)
    assert table.text("name") == ["Zoë", "b"]
    assert table.numbers("X").tolist() == [0.5, -1.25]
    assert table.numbers("count").tolist() == [1000, 2]


def test_the_sheet_with_the_expected_columns_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["some", "notes", "about", "the", "day"])
    sheet = book.create_sheet()
    for row in (["Results"], [], [None, "Arm", "Success"], [None, "a", True], [], [None, "b", 0.5]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", expect=["arm"])
    assert (table.text("success"), table.lines) == (["True", "0.5"], [4, 6])
    book.copy_worksheet(sheet)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(TableError, match="Several sheets"):
        read_table(tmp_path / "book.xlsx", expect=["arm", "success"])


def test_a_label_that_recurs_is_data_and_not_a_total(read):
    assert read("pooling,x\nsum,1\nmean,2\nsum,3\n").numbers("x").tolist() == [1, 2, 3]


def test_missing_cells_are_nan(read):
    assert np.isnan(read("a,b\n1,\n2,n/a\n3,NaN\n4").numbers("b")).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("title\n\na,b\n1,about 2\n", "row 4: b is 'about 2'"),
        ("a;b\n1;1,500\n", "row 2: .* thousands or a decimal"),
        ("a,b\n1,2\n1,2,5\n", "row 3: 3 cells"),
        ('a,b,note\n1,2,"slipped\n3,4,\n', "'slipped.* never ends"),
        ("a,c\n1,2\n", "no column 'b'. Its columns are 'a', 'c'"),
        ("a,b,B\n1,2,3\n", "2 columns named 'b'"),
        (b"PK\3\4 cut short", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Save it as CSV or xlsx"),
    ],
)
def test_what_cannot_be_read_names_its_cause(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content).numbers("b")


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(TableError, match="over the limit"):
        read(CLEAN)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20), st.sampled_from(".,"))
def test_numbers_come_back_exactly(tmp_path_factory, values, mark):
    values = [math.pi, *values]
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_text("row;value\n" + "".join(f"0;{value!r}\n".replace(".", mark) for value in values))
    assert read_table(path).numbers("value").tolist() == values


def test_text_never_becomes_a_formula():
    file = io.StringIO(newline="")
    values = ["=1+1", " @SUM(A1)", "-x", "+x", "a\r=b", -1.5, True]
    write_table(file, ["=name"], [{"=name": value} for value in values])
    cells = [row[0] for row in csv.reader(io.StringIO(file.getvalue(), newline=""))]
    assert cells == ["'=name", "'=1+1", "' @SUM(A1)", "'-x", "'+x", "a\r=b", "-1.5", "1"]


@given(st.lists(st.sampled_from(["arm", "café", "°", "µm", "Größe", "€", "1", ",", "\n"]), max_size=30))
def test_text_comes_back_exactly_in_every_encoding(words):
    text = "".join(words)
    assert {decode(text.encode(encoding)) for encoding in ("utf-8", "utf-8-sig", "cp1252")} == {text}
    assert decode(f"a{text}".encode("utf-16")) == f"a{text}"


def test_unnamed_columns_out_to_a_sheets_edge_cost_nothing(read):
    table = read("arm,success" + "," * 16382 + "\n" + "a,1\n" * 20_000)
    assert (table.columns, len(table)) == (("arm", "success"), 20_000)


def test_small_files_that_imply_huge_tables_are_refused(read, tmp_path):
    with pytest.raises(TableError, match="5,000,000 empty cells"):
        read("arm" + "," * 16000 + "success\n" + "a,1\n" * 20_000)
    with pytest.raises(TableError, match="16,384 columns"):
        read("a," * 20_000)
    book = openpyxl.Workbook()
    for row in range(1, 400):
        book.active.cell(row, 16384, "stray")
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(TableError, match="5,000,000 empty cells"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dotted.toml", "a." * 30_000 + "a = 1"),
        ("quoted.toml", "[" + "'a' . \"b\"." * 9000 + "a]"),
        ("inline.toml", "a = " + "{a.a.a = " * 20 + "1" + "}" * 20),
        ("deep.json", '{"a":' * 200 + "1" + "}" * 200),
    ],
    ids=lambda value: value[:11],
)
def test_settings_nested_without_end_are_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(gm.Error, match="deeper than the limit of 32"):
        gm.load_robot(tmp_path / name)
