import gzip

import numpy as np
import pytest
from places import LIZARDS, public

import hdfast as hd

CLEAN = LIZARDS.read_text()
LINES = CLEAN.splitlines()
COUNTS = [[[73, 61], [70, 41]], [[86, 32], [35, 11]]]


@pytest.fixture
def read(tmp_path):
    def read_text(text, *args, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return hd.read(path, *args, **options)

    return read_text


def each_line(change):
    return "".join(change(i, line) + "\n" for i, line in enumerate(LINES))


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("35\n", "35\n\n  \n,,,\n") + ",,,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": each_line(
        lambda i, line: (
            '"' + line.replace(",", '", "') + '"'
            if not i
            else '"' + line.replace(",", '", "', 2).replace("h,", 'h",').replace("w,", 'w",')
        )
    ),
    "title": "Lizards of Bimini\n\n" + CLEAN,
    "spreadsheet title": "Lizards;;;\n;;;\n" + CLEAN.replace(",", ";"),
    "title with a comma": "Lizards, 1968\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row names": each_line(lambda i, line: f'"{i or ""}",{line}'),
    "real counts": each_line(lambda i, line: line + ".0" * bool(i)),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it(read, form):
    data = read(SAVED_AS[form], weights="count")
    assert data.states == {
        "species": ("distichus", "sagrei"),
        "diameter": ("narrow", "wide"),
        "height": ("high", "low"),
    }
    assert data.counts(data.variables).tolist() == COUNTS
    assert read(SAVED_AS[form], weights="count", columns=["height"]).counts("height").tolist() == [
        264,
        145,
    ]


def test_a_compressed_file_of_many_blocks(tmp_path):
    rows = "a,b\n" + "x,p\n" * 400_000 + '"y\nz",q\n' * 5
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(rows.encode()))
    data = hd.read(tmp_path / "rows.csv.gz")
    assert data.states["a"] == ("x", "y\nz")
    assert data.counts(["a", "b"]).tolist() == [[400_000, 0], [0, 5]]


def test_labels_are_not_retyped(read):
    data = read("code,pain\n01,None\n1,Mild\n1.0,Severe\n")
    assert data.states == {"code": ("01", "1", "1.0"), "pain": ("Mild", "None", "Severe")}
    assert data.counts(["code", "pain"]).sum() == 3


@pytest.mark.parametrize("mark", ["", "NA", "NaN", "N/A", "?"])
def test_missing_values_unless_declared(read, mark):
    text = f"a,b\nx,p\n{mark},p\n"
    with pytest.raises(ValueError, match="'a' has a missing value in row 1"):
        read(text, columns=["a"]).counts("a")
    assert read(text, {"a": ["x", mark]}).counts("a").tolist() == [1, 1]


def test_text_matches_other_types_by_its_spelling(read):
    law = hd.HyperDirichlet([("a", "b")], {"a": 2, "b": [True, False]}, ess=4)
    assert law.update(read("a,b\n1,False\n")).table(["a", "b"]).tolist() == [[1, 1], [1, 2]]
    assert read("1,2\nx,y\n", {1: ["w", "x"]}).counts([1]).tolist() == [0, 1]


def test_letter_case(read):
    text = "gene\nAA\nAa\naa\n"
    with pytest.raises(ValueError, match="'gene' has both 'AA' and 'Aa'"):
        read(text)
    assert read(text, {"gene": ["AA", "Aa", "aa"]}).counts("gene").tolist() == [1, 1, 1]
    assert read(text, {"gene": ["aa"]}).counts("gene").tolist() == [3]
    with pytest.raises(ValueError, match="has 'Aa' in row 1"):
        read(text, {"gene": ["AA", "aa"]})


def test_labels_and_names_that_look_alike(read):
    assert read("a\ncaf\u00e9\ncafe\u0301\n").states == {"a": ("caf\u00e9",)}
    for other in ("yes.", "\uff59es"):
        with pytest.raises(ValueError, match="has both 'yes' and"):
            read(f"a\nyes\n{other}\n")
    assert read(CLEAN.upper(), weights="count", columns=["height"]).counts("height")[0] == 264


@pytest.mark.parametrize("text", ["a,b\n", "a,b"])
def test_a_header_alone_is_no_rows(read, text):
    assert len(read(text, {"a": 2, "b": 2})) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (CLEAN + "sagrei,wide\n", "the row 'sagrei,wide' has 2 cells, but the header .* has 4"),
        (CLEAN + "Total,,,409\n", "looks like a row of totals"),
        (CLEAN.replace("35", "3x5"), "'count' has '3x5' in row 1"),
        (CLEAN.replace("35", ""), "'count' has '' in row 1"),
        (CLEAN.replace("35", "-35"), "weight in row 1 .* is -35"),
        (CLEAN.replace("height", "species"), "'species' is repeated in the header"),
        (CLEAN.replace("height", ""), "column 3 has values but no name"),
        (CLEAN.replace("count", "n"), "no column 'count'"),
        ("a;count\nx;1,5\ny;2,5\n", "separator could be|'count' has '1,5'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "a,b,c,1\n" * 9_000 + "é,b,c,1\n").encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text, weights="count")


def test_a_missing_or_repeated_header_is_noticed(read):
    for text in ("x,p\ny,p\nx,q\n", "a,b\nx,p\na,b\ny,q\n"):
        with pytest.raises(ValueError, match="header is missing or repeated"):
            read(text)


def test_public_files():
    alarm, cad = hd.read(public("alarm_rows.csv.gz")), hd.read(public("cad_rows.csv"))
    assert (len(alarm), len(alarm.states)) == (20_000, 37)
    assert "None" in cad.states["AngPec"]
    assert np.sum(hd.read(public("rochdale_counts.csv"), weights="Freq").weights == 0) == 165
    with pytest.raises(ValueError, match="missing value in row 0"):
        cad.counts("Smoker")
