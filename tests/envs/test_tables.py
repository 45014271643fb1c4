import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuro_envs import UsageError
from neuro_envs.tables import read_table

NAMES = ("decision", "attractive", "fun")
ROWS = [[0, 6.5, 8], [1, 7, 10], [1, -2, 0.25]]
CLEAN = "0,6.5,8\n1,7,10\n1,-2,0.25\n"


def read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "t.csv", NAMES)


@given(
    separator=st.sampled_from([",", ";", "\t", "|", " ", ",   ", "; "]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.lists(st.sampled_from(["", "Speed dating, 2004", "# 1, 2, 3", "a,b,c", "Dates in 2004"]), max_size=3),
    mark=st.sampled_from(["", "\ufeff"]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, separator, ending, above, mark, flags):
    quoted, decimal_commas, blanks, trailing = flags
    lines = []
    for row in ROWS:
        cells = [str(value).replace(".", "," if decimal_commas and separator[0] != "," else ".") for value in row]
        lines += [separator.join(f'"{cell}"' if quoted else cell for cell in cells) + separator * trailing]
        lines += ["", separator * 2] * blanks
    above = [line.replace(",", separator[0]) for line in above]
    assert read(tmp_path_factory.mktemp("table"), mark + ending.join(above + lines)).values.tolist() == ROWS


def test_a_header_with_the_names_may_order_the_columns_and_add_others(tmp_path):
    assert read(tmp_path, "id;Fun;DECISION;attractive\nx;8;0;6,5\n").values.tolist() == ROWS[:1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("title\n\n" + CLEAN + "1,x,3\n", "row 6, column 2: 'x' is not a number"),
        ("x,6,8\n" + CLEAN, "row 1, column 1"),
        ("0,,\n" + CLEAN, "row 1: it has 1 values, not 3"),
        (CLEAN + "1,nan,3\n", "row 4, column 2"),
        (CLEAN + "#DIV/0!,1,3\n", "row 4, column 1"),
        (CLEAN + "1,,3\n", "row 4, column 2"),
        (CLEAN + "1,2,5,3\n", "row 4: it has 4 values"),
        (CLEAN + "total\n", "row 4"),
        ("", "no rows of 3 numbers"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_value_is_named_by_its_row(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content)
