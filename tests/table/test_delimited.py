import csv
import gzip
import io
import random

import pandas as pd
import pyarrow.parquet as pq
import pytest

from cellsvm.errors import DataError, LimitError
from cellsvm.table import ReadLimits, describe_columns, read_table, reading_of
from cellsvm.table.limits import MAX_COLUMNS
from cellsvm_schema.reading import ReadOptions

CLEAN = "city,price,label\nZürich,12.5,007\nSão Paulo,8.25,NA\nMálaga,100,yes\nZürich,3.75,2.10\n"
COLUMNS = {
    "city": ["Zürich", "São Paulo", "Málaga", "Zürich"],
    "price": ["12.5", "8.25", "100", "3.75"],
    "label": ["007", "NA", "yes", "2.10"],
}
SAVED_AS = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "excel's utf-8": ('"city"' + CLEAN[4:]).replace("\n", "\r\n").encode("utf-8-sig"),
    "excel's utf-8 with a hint": ("sep=;\n" + CLEAN.replace(",", ";"))
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "pipes": CLEAN.replace(",", "|").encode(),
    "excel's hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ("Sales report\n\n" + CLEAN).encode(),
    "padded title": ("Sales report,,\n,,\n" + CLEAN).encode(),
    "details": ("Station:,X1,\nHeight:,5.5,\n,,\n" + CLEAN).encode(),
    "joined files": CLEAN.replace("NA\n", "NA\ncity,price,label\n").encode(),
    "comments": ("# made by, a script\n" + CLEAN).encode(),
    "commented header": ("# " + CLEAN).encode(),
    "empty lines": (CLEAN.replace("NA\n", "NA\n\n  \n") + ",,\n").encode(),
    "trailing delimiters": CLEAN.replace("\n", ",,\n").encode(),
    "no final line end": CLEAN.strip().encode(),
    "padded names": CLEAN.replace("city,price", " city , price").encode(),
    "padding before quotes": CLEAN.replace(",yes", ', "yes"').encode(),
    "nul padding": CLEAN.replace("yes", "yes\0\0").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert read_table(SAVED_AS[form]).to_pydict() == COLUMNS


@pytest.mark.parametrize("word", ["Århus", "naïve", "£3", "Straße", "“x”"])
@pytest.mark.parametrize("plain_rows", [5, 50_000])
def test_one_accent_anywhere_in_a_windows_file_is_read_rightly(word, plain_rows):
    content = ("city,n\n" + "London,2\n" * plain_rows + f"{word},1\n").encode("cp1252")
    assert read_table(content)["city"][-1].as_py() == word


@pytest.mark.parametrize("names", ["a,a,b,a", "a,a,a.1,a", "a,b,b,a"])
def test_repeated_names_are_numbered_as_pandas_does(names):
    text = f"{names}\n1,2,3,4\n".encode()
    assert read_table(text).column_names == list(pd.read_csv(io.BytesIO(text)))


def test_the_reading_says_what_was_skipped_and_survives_parquet(tmp_path):
    path = tmp_path / "sales.csv.gz"
    path.write_bytes(gzip.compress(b"Sales;;\n\na;b;c\n1,5;x;2\n;;\n\n2,5;y;3\n"))
    table = read_table(path)
    reading = reading_of(table)
    assert (reading.title_rows, reading.empty_rows, reading.kept_empty_rows) == (("Sales;;",), 1, 1)
    assert (reading.delimiter, reading.decimal, reading.compression) == (";", ",", "gzip")
    pq.write_table(table, tmp_path / "sales.parquet")
    assert reading_of(pq.read_table(tmp_path / "sales.parquet").slice(1).take([0])) == reading


@pytest.mark.parametrize(
    ("text", "expected", "names", "rows"),
    [
        ("1.5,x\n2.5,y\n", None, ["c1", "c2"], 2),
        ("?,7,x\n2.5,9,y\n", None, ["c1", "c2", "c3"], 2),
        ("red,big\nblue,small\nred,small\n", None, ["c1", "c2"], 3),
        ("colour,size\nblue,small\nred,small\n", None, ["colour", "size"], 2),
        ("red,big\n", ["colour", "size"], ["c1", "c2"], 1),
        ("SIZE,Colour\nbig,red\n", ["colour", "size"], ["SIZE", "Colour"], 1),
        ("2019,2020\n5,7\n", ["2019", "2020"], ["2019", "2020"], 1),
        ("oops,2,3\n1,5,7\n4,4,4\n", ["c1", "c2", "c3"], ["c1", "c2", "c3"], 3),
        ("y,1,2,3\n0,5.5,7,1\n", None, ["y", "1", "2", "3"], 1),
        (",x\n0,1.5\n1,2.5\n", None, ["c1", "x"], 2),
        ("red,,\nblue,1,2\nred,3,5\n", None, ["c1", "c2", "c3"], 3),
        ("1  2.5 3  \n 4 5.5   7\n", None, ["c1", "c2", "c3"], 2),
        (
            '18.0   8   307.  1\t"ford torino"\n15.0   6   ?   2\t"buick"\n',
            None,
            ["c1", "c2", "c3", "c4", "c5"],
            2,
        ),
        ("1.5\t2\t7\n2.5\t\t3\t9\n4\t1\t1\n", None, ["c1", "c2", "c3"], 3),
        ("1.5\t2\t7\n2.5\t\t9\n4\t1\t1\n", None, ["c1", "c2", "c3"], 3),
        ("Results\n\na b y\n1 2 x\n3 5 z\n", None, ["a", "b", "y"], 2),
        ('"a" "y"\n"1" 1.5 "x y"\n"2" 2.5 "z"\n"3" 4 "z"\n', None, ["c1", "a", "y"], 3),
        ("Our report,,\n,,\n7,1,2\n9,3,5\n", None, ["c1", "c2", "c3"], 2),
        ("x\n1,5\n2,5\n", ["x"], ["x"], 2),
        ("street\n12 Main\n14 High\n", None, ["street"], 2),
        ("a,b\n", None, ["a", "b"], 0),
    ],
)
def test_the_first_row_is_names_only_when_it_looks_like_them(text, expected, names, rows):
    table = read_table(text.encode(), expected=expected)
    assert (table.column_names, len(table)) == (names, rows)


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        ("a;b\n1.234;0,5\n", ","),
        ("a;b\n1.234;0.5\n", "."),
        ("a;b\n1.234.567;x\n", ","),
        ('a,b\n"1,5",x\n', ","),
        ('a,b\n"1,234",x\n', "."),
        ("a;b\n01.02.2024;1,5\n", ","),
    ],
)
def test_any_cell_can_show_the_decimal_mark(text, decimal):
    assert reading_of(read_table(text.encode())).decimal == decimal


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("a;b\n1.234;x\n2.345;y\n", {"decimal": ","}),
        ("a;b\n1,5;2.5\n", {"decimal": "."}),
        ("0,1,2\n0.5,0.1,0.7\n", {"header": True}),
        ("oops,2,7\n1,5,7\n", {"header": False}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, option):
    with pytest.raises(DataError, match=f"Set {next(iter(option))}"):
        read_table(text.encode())
    assert option.items() <= reading_of(read_table(text.encode(), ReadOptions(**option))).model_dump().items()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b",,\n,,\n", "no rows"),
        (b"Title\n\na,b\n1,x\n2,y\n3\n4,z\n", "Line 6 has 1 cells"),
        (b"\xef\xbb\xbfa,b\r\n1,x\r\n2,y\r\n3\r\n4,z\r\n", "Line 4 has 1 cells"),
        (b"\xef\xbb\xbf\r\n", "no rows"),
        (b"a,b\n1,x\n2,y\n3,z,9", "Line 4 has 3 cells"),
        (b'a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        (b'a,b\n1,"x\n2,y\n3,"z\n4,y\n', "Line 2 opens a quote"),
        (b"a,b,c\n1,2,3,4\n5,6,7,9\n", "3 names, but the rows have 4"),
        (b"1 2.5\n4,5\n6,8\n", "the rows have 2 cells"),
        (b"a,b,c\n1,2,\n" + b"3,4\n" * 9, "Line 3 has 2 cells, but the table has 3"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PK\x03\x04....", "zip file is damaged"),
        (bytes(range(32)) * 9, "not text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(content, message):
    with pytest.raises(DataError, match=message):
        read_table(content)


def test_options_are_obeyed_and_checked():
    options = ReadOptions(encoding="cp1250", delimiter=":", types={"MIASTO": "text"})
    table = read_table("miasto:n\nŁódź:1\n".encode("cp1250"), options)
    assert table.to_pydict() == {"miasto": ["Łódź"], "n": ["1"]}
    assert reading_of(table).types == {"miasto": "text"}
    with pytest.raises(DataError, match="not utf-8 text"):
        read_table(SAVED_AS["windows"], ReadOptions(encoding="utf-8"))
    with pytest.raises(DataError, match="Did you mean 'price'"):
        read_table(SAVED_AS["clean"], ReadOptions(types={"prize": "number"}))
    with pytest.raises(ValueError, match="not a text encoding"):
        ReadOptions(encoding="zlib")


def test_limits_hold_on_the_unpacked_size_and_the_width():
    content = b"a,b\n" + b"1,5\n" * 1000
    assert len(read_table(gzip.compress(content), limits=ReadLimits(len(content)))) == 1000
    with pytest.raises(LimitError, match="once unpacked"):
        read_table(gzip.compress(content), limits=ReadLimits(len(content) - 1))
    with pytest.raises(LimitError, match="columns"):
        read_table(b"1," * MAX_COLUMNS + b"1\n", ReadOptions(delimiter=","))


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_csv_module_writes_comes_back_as_written(seed):
    rng = random.Random(seed)
    pieces = ["a", "Bc", " ", ",", ";", '"', "'", "\n", "é", "7", "|"]
    rows = [[str(rng.randrange(10**6)), "w" + "".join(rng.choices(pieces, k=4)), "x"] for _ in range(30)]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows([["n", "text", "last"], *rows])
    assert [list(row.values()) for row in read_table(text.getvalue().encode()).to_pylist()] == rows


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(seed):
    rng = random.Random(seed)
    samples = [*SAVED_AS.values(), b'[{"a": 1, "b": "x"},\n{"a": null, "b": "y"}]', b'[["a"],\n[1]]']
    outcomes = set()
    for _ in range(60):
        content = bytearray(rng.choice(samples))
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(9)] = rng.choice([b'"', b",", b"\n", b"\xff", b"[", b" ", b"\\"])
        try:
            outcomes.add(bool(describe_columns(read_table(bytes(content)))))
        except DataError:
            outcomes.add(False)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("word", "encoding"), [("Łódź", "cp1250"), ("Eskişehir Muğla", "cp1254"), ("Plzeň Žďár", "cp1250")]
)
def test_a_code_page_that_resembles_the_western_one_is_told_by_its_own_letters(word, encoding):
    table = read_table(f"city,n\nLondon,2\n{word},1\n".encode(encoding))
    assert table["city"][-1].as_py() == word


@pytest.mark.parametrize("seed", range(5))
def test_a_few_western_accents_are_never_taken_for_another_code_page(seed):
    rng = random.Random(seed)
    words = "Zürich São Málaga Århus naïve £3 Straße Genève España Tromsø crème 25°C m² Forlì Niño Noël Città"
    for _ in range(15):
        cities = [*rng.sample(words.split(), rng.randint(1, 4)), "London"] * rng.choice([1, 20])
        content = "city,n\n" + "".join(f"{city},{rng.random():.3f}\n" for city in cities)
        assert read_table(content.encode("cp1252"))["city"].to_pylist() == cities
