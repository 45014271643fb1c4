from itertools import permutations

import numpy as np
import pandas as pd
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
        ("0,NA,NA\n" + CLEAN, "row 1, column 2"),
        (",,5\n" + CLEAN, "row 1, column 1"),
        ("decision,attractive,fun\nyes,7,much\n" + CLEAN, "row 2, column 1"),
        ("", "no rows of 3 numbers"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_value_is_named_by_its_row(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("decision,fun,atractive", r"lacks 'attractive' \(it has 'atractive'\)"),
        ("Decisions,Funny,Attraction", "lacks 'decision'"),
        ("decision,fun,looks", "lacks 'attractive'"),
        ("choice,humour,looks", "lacks 'decision' and lacks 'attractive' and lacks 'fun'"),
        ("x1,x2,y", "lacks 'decision'"),
        ("decision,fun", "lacks 'attractive'"),
        ("decision,,fun", "lacks 'attractive'"),
        ("fun,,", "lacks 'decision'"),
        ("id,decision,fun,atractive", "lacks 'attractive'"),
        ("decision,fun,fun", "repeats 'fun' and lacks 'attractive'"),
        ("decision,fun,attractive,FUN", "repeats 'fun'"),
        ("decision|fun|attractive", "separated as the values are"),
        ("# decision,fun,attractive", "remove its #"),
    ],
)
def test_a_faulty_header_is_named_and_not_skipped_as_a_title(tmp_path, separator, header, cause):
    with pytest.raises(UsageError, match=f"row 2: .*{cause}"):
        read(tmp_path, f"Dates\n{header}\n\n{CLEAN}".replace(",", separator))


def test_no_order_of_the_names_with_a_letter_dropped_is_read(tmp_path):
    for names in permutations(NAMES):
        header = ",".join(names)
        for i in range(len(header)):
            with pytest.raises(UsageError, match="row 1: the header lacks"):
                read(tmp_path, f"{header[:i]}{header[i + 1 :]}\n{CLEAN}")


@pytest.mark.parametrize(
    "above",
    [
        "Attractive and fun",
        "Decisions",
        "Speed dating, New York, 2004",
        "Exported,,2004",
        "V1,V2,V3",
        "# decision,attractive,fun",
        "# how fun and how attractive each date was",
        "Dates,fun,decisions\ndecision,attractive,fun\nyes/no,points,points",
    ],
)
def test_titles_and_placeholder_names_are_skipped(tmp_path, above):
    assert read(tmp_path, f"{above}\n{CLEAN}").values.tolist() == ROWS


@pytest.mark.parametrize("saved_with", [{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, {"index_label": "id"}])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(("columns", "dtype"), [(NAMES, float), (3, float), (28, int)])
def test_what_pandas_saves_reads_back_the_same(tmp_path, saved_with, index, columns, dtype):
    count = 3 if columns == NAMES else columns
    rows = np.array([np.arange(count), *np.random.default_rng(0).integers(10, size=(4, count))], dtype)
    pd.DataFrame(rows).to_csv(tmp_path / "t.csv", index=index, **saved_with)
    assert read_table(tmp_path / "t.csv", columns).values.tolist() == rows.tolist()


def test_a_first_row_that_could_be_pandas_header_or_data_is_asked_about(tmp_path):
    with pytest.raises(UsageError, match=r"row 1: 0,1,2 could be data, or the header.*write its first value as 0\.0"):
        read(tmp_path, "0,1,2\n" + CLEAN)
    for start in ("0.0,1,2\n", "decision,attractive,fun\n0,1,2\n", "a,b,c\n0,1,2\n"):
        assert read(tmp_path, start + CLEAN).values.tolist() == [[0, 1, 2], *ROWS]
    assert read(tmp_path, CLEAN + "0,1,2\n").values.tolist() == [*ROWS, [0, 1, 2]]
