import pytest

from fewsweep_io import delimited
from fewsweep_io.errors import InputError

CLEAN = 'name,score\ncafé,1\n"a,\nb, c",2\nshort\n'


def read(path, data, **options):
    path.write_bytes(data)
    table = delimited.parse(delimited.read_text(path), path.name, lambda names: "score" in names, **options)
    return table.header, [list(row.values) for row in table.rows]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        'name\tscore\ncafé\t1\n"a,\nb, c"\t2\nshort'.encode("utf-16"),
        'sep=;\n"Runs, of May, and June\n;\n name ; score\ncafé;1;\n;;\nname;score\n"a,\nb, c"; 2\nshort;\n'.encode(),
    ],
    ids=["clean", "excel", "mac", "unicode-text", "title-blanks-and-a-second-header"],
)
def test_a_file_as_people_save_it_equals_a_clean_one(tmp_path, data):
    assert read(tmp_path / "a.csv", data) == (["name", "score"], [["café", "1"], ["a,\nb, c", "2"], ["short", ""]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b"name,score\n\na,1,5\n", "a.csv, line 3: there are 3 values for 2 columns"),
        (b'name,score\na,"1', "line 2 .* quote is not closed"),
        (b'name,score\n"a,1\nb,2\n"c",3\n', "line 2 .* quote is not closed"),
    ],
    ids=["windows", "extra", "open-quote", "stray-quote"],
)
def test_an_ambiguous_file_names_its_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.csv", data)


def test_the_first_header_wins_over_a_wider_one(tmp_path):
    header, rows = read(tmp_path / "a.csv", b"name,score\na,1\nname,score,note\n", ignore_extra=True)
    assert header == ["name", "score"] and rows[0] == ["a", "1"]


def test_an_empty_file_has_no_header(tmp_path):
    assert read(tmp_path / "a.csv", b"") == read(tmp_path / "a.csv", b"\n \n") == ([], [])


def test_a_field_past_the_limit_is_refused():
    with pytest.raises(InputError, match="line 2 cannot be read"):
        list(delimited.parse("name,score\n" + (2**26 + 1) * "x", "a.csv").rows)
