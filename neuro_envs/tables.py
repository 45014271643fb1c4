"""The one CSV reader: tables of numbers, as people and spreadsheets save them."""

import csv
import math
import os
import re
import reprlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, filterfalse, islice
from pathlib import Path
from string import ascii_lowercase, digits
from typing import NamedTuple

import numpy as np

from neuro_envs.errors import UsageError, check_size

MAX_BYTES = 2**26

SEPARATORS = ",;\t| "
SAMPLE_ROWS = 50  # these decide which separator a file has

SPREADSHEET_ERROR = re.compile(r"#[^\sa-z]+")  # such as #N/A, which is a bad value and not a comment
MISSING_VALUE = re.compile(r"(?i:n/?a|nan|null|none|[+-]?inf|\?)|" + SPREADSHEET_ERROR.pattern)

# Telling a header from a title and from data.
MAX_AMBIGUOUS_COLUMNS = 8  # a longer first row that reads 0, 1, 2, ... is a header, and not data by chance
MAX_TITLES = 1000  # rows above the data that are searched for a faulty header
LONGEST_HEADER = 1000  # characters that are searched for names
PROSE_SHARE = 2 / 3  # a row with spaces is a title if at most this fraction of its words are column names
SIMILARITY = 0.75  # difflib's ratio between a name and a misspelling of it


class Table(NamedTuple):
    path: Path
    values: np.ndarray  # (rows, columns) float64
    lines: np.ndarray  # each row's number in the file, from 1

    def require(self, good: np.ndarray | np.bool_, rule: str) -> None:
        """Raise, naming the first row that is not `good`."""
        if not good.all():
            raise UsageError(f"{self.path}, row {self.lines[good.argmin()]}: {rule}")


class _Row(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]


class _Layout(NamedTuple):
    wanted: Sequence[int]  # the cell of each column that the caller asked for
    width: int  # of every row of data


def read_table(path: str | os.PathLike[str], columns: int | Sequence[str]) -> Table:
    """Read rows of numbers. `columns` is their count, or their names, which a header may put in any order.

    Blank rows, `#` comments, and titles above the data are skipped. Any other row must be whole. A header with wrong
    names raises, and so does a first row that could be either a header or data.
    """
    path = Path(path)
    check_size(path, MAX_BYTES, "a table")
    names = [] if isinstance(columns, int) else [name.lower() for name in columns]
    count = columns if isinstance(columns, int) else len(names)
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    separator = _find_separator(path, lines)
    layout, rows = _Preamble(path, separator, names, count).read(_rows(path, lines, separator))
    wanted, width = layout
    numbers = []
    values = array("d")  # and not a list for each row, which the garbage collector would visit again and again
    for number, cells in rows:
        if len(cells) != width:
            raise UsageError(f"{path}, row {number}: it has {len(cells)} values, not {width}")
        for column in wanted:
            value = _number(cells[column], separator)
            if not math.isfinite(value):
                found = reprlib.repr(cells[column])
                raise UsageError(f"{path}, row {number}, column {column + 1}: {found} is not a number")
            values.append(value)
        numbers.append(number)
    if not values:
        raise UsageError(f"{path} has no rows of {count} numbers: save it as CSV, in UTF-8")
    return Table(path, np.array(values).reshape(len(numbers), -1), np.array(numbers))


@dataclass(frozen=True)
class _Preamble:
    """Tells titles, the header and the first row of data apart."""

    path: Path
    separator: str
    names: list[str]  # empty if the columns have none
    count: int

    def read(self, rows: Iterator[_Row]) -> tuple[_Layout, Iterable[_Row]]:
        """Returns where the columns are, and the rows of data."""
        header: _Layout | None = None
        skipped: deque[_Row] = deque(maxlen=MAX_TITLES)
        data: list[_Row] = []
        for row in rows:
            if _is_comment(row):
                skipped.append(row)
            elif found := self._named_header(row) or self._indexed_pandas_header(row):
                header = found
            elif self._is_data(row, header):
                data.append(row)
                break
            else:
                skipped.append(row)
        rest = filterfalse(_is_comment, rows)
        if data and not header:
            self._refuse_wrong_header(skipped, len(data[0].cells))
            data += islice(rest, 1)
            if not any(self._is_placeholders(row) for row in skipped) and self._is_pandas_header(*data):
                del data[0]
        return header or _Layout(range(self.count), self.count), chain(data, rest)

    def _error(self, row: _Row, cause: str) -> UsageError:
        return UsageError(f"{self.path}, row {row.number}: {cause}")

    def _named_header(self, row: _Row) -> _Layout | None:
        heading = [cell.lower() for cell in row.cells]
        if not self.names or not set(self.names) <= set(heading):
            return None
        if any(heading.count(name) > 1 for name in self.names):
            raise self._wrong_header(row)
        return _Layout([heading.index(name) for name in self.names], len(heading))

    def _counts_from_zero(self, cells: list[str]) -> bool:
        """pandas numbers columns that have no names."""
        return cells == [str(column) for column in range(self.count)]

    def _indexed_pandas_header(self, row: _Row) -> _Layout | None:
        """`,0,1,2,3`, above rows that each begin with their index."""
        index = row.cells[: -self.count]
        if index and not self._count_numbers(index) and self._counts_from_zero(row.cells[len(index) :]):
            return _Layout(range(len(index), len(row.cells)), len(row.cells))
        return None

    def _is_pandas_header(self, first: _Row, second: _Row | None = None) -> bool:
        """Whether the first row is pandas' header `0,1,2,3`, and not data. Raises if it could be either."""
        if not self._counts_from_zero(first.cells):
            return False
        # pandas gives every float a decimal mark, as in 3.0. If the next row is written so, this one is not its data.
        below = second.cells if second else []
        floats = all(re.search("[.,]", cell) for cell in below) and any(cell.endswith((".0", ",0")) for cell in below)
        if floats or self.count > MAX_AMBIGUOUS_COLUMNS:
            return True
        raise self._error(
            first,
            f"{self.separator.join(first.cells)} could be data, or the header that pandas writes: "
            "if it is a header, delete it, and if it is data, write its first value as 0.0",
        )

    def _count_numbers(self, cells: list[str]) -> int:
        return _count_numbers(cells, self.separator)

    def _is_full(self, row: _Row, width: int) -> bool:
        """Whether it fills `width` columns, an index aside. Words with a number, such as a year, are a title."""
        has_spaces = self.separator == " " or any(" " in cell for cell in row.cells)
        return len(row.cells) == width and all(row.cells[1:]) and not (has_spaces and self._count_numbers(row.cells))

    def _is_data(self, row: _Row, header: _Layout | None) -> bool:
        """A row with bad values counts too, so that it is reported and not skipped."""
        filled = [cell for cell in row.cells if cell]
        numbers = self._count_numbers(filled)
        missing = sum(bool(MISSING_VALUE.fullmatch(cell)) for cell in filled)
        if 2 * (numbers + missing) >= min(self.count, len(filled) + 1):
            return True
        return header is not None and numbers > 0 and self._is_full(row, header.width)

    def _is_placeholders(self, row: _Row) -> bool:
        """`a,b,c` or `V1,V2,V3`, which say no more about the columns than a file without a header does."""
        heading = [cell.lower() for cell in row.cells]
        stem = heading[0].rstrip(digits)
        numbered = [[f"{stem}{start + i}" for i in range(self.count)] for start in (0, 1)]
        return bool(stem) and heading in (list(ascii_lowercase[: self.count]), *numbered)

    def _names_in(self, row: _Row) -> list[str]:
        """The names that a row lists, even if misspelt or wrongly separated. Empty if it only mentions some."""
        text = self.separator.join(row.cells).lower().lstrip("# ")[:LONGEST_HEADER]
        words = re.findall(r"[^\W\d_]+", text)
        found = [name for word in words for name in get_close_matches(word, self.names, 1, SIMILARITY)]
        if len(words) == 1:
            return found if words == found else []
        is_prose = " " in text and len(found) <= len(words) * PROSE_SHARE
        return [] if is_prose else found

    def _refuse_wrong_header(self, skipped: Sequence[_Row], width: int) -> None:
        """Raise if a skipped row looks like a faulty header, as the columns might then be in any order."""
        for row in reversed(skipped if self.names else []):
            found = self._names_in(row)
            if _is_comment(row):  # `numpy.savetxt` writes its header as one
                if found != sorted(found, key=self.names.index):
                    cause = f"this comment lists the columns in another order than {', '.join(self.names)}"
                    raise self._error(row, f"{cause}: remove its # to make it the header, or delete it")
            elif found or (self._is_full(row, width) and not self._is_placeholders(row)):
                raise self._wrong_header(row)

    def _wrong_header(self, row: _Row) -> UsageError:
        heading = [cell.lower() for cell in row.cells]
        others = [cell for cell in heading if cell not in self.names]
        faults = [f"repeats {name!r}" for name in self.names if heading.count(name) > 1]
        for name in self.names:
            if name not in heading:
                similar = "".join(f" (it has {reprlib.repr(cell)})" for cell in get_close_matches(name, others, 1))
                faults.append(f"lacks {name!r}{similar}")
        return self._error(
            row,
            f"the header {' and '.join(faults)}: name each of the columns {', '.join(self.names)} once, "
            "separated as the values are, or put # before the row if it is a title",
        )


def _is_comment(row: _Row) -> bool:
    first = row.cells[0]
    return first.startswith("#") and not (len(row.cells) > 1 and SPREADSHEET_ERROR.fullmatch(first))


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[_Row]:
    """The rows that are not blank, without their trailing empty cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(reader.line_num, cells)
    except csv.Error as error:
        raise UsageError(f"{path}, row {reader.line_num}: {error}") from None


def _find_separator(path: Path, lines: list[str]) -> str:
    """The separator under which the first rows read best as numbers.

    `csv.Sniffer` looks only at how regular the characters are. It fails on 180 of 560 ways to save a short table
    (with titles, quotes, blank rows, decimal commas and so on), and on 80 of them with 60 rows of data.
    """

    def score(separator: str) -> int:
        total = 0
        for row in islice(filterfalse(_is_comment, _rows(path, lines, separator)), SAMPLE_ROWS):
            numbers = _count_numbers(row.cells, separator)
            total += numbers
            # A wrong separator leaves a number here and there, so rows of numbers alone weigh far more.
            if numbers == len(row.cells):
                total += numbers**2
        return total

    return max(SEPARATORS, key=score)


def _count_numbers(cells: list[str], separator: str) -> int:
    return sum(math.isfinite(_number(cell, separator)) for cell in cells)


def _number(cell: str, separator: str) -> float:
    """NaN if the cell is not a number. Unless commas are the separator, a comma is a decimal mark."""
    try:
        return math.nan if "_" in cell else float(cell if separator == "," else cell.replace(",", "."))
    except ValueError:
        return math.nan
