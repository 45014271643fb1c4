"""The one CSV reader: tables of numbers, as people and spreadsheets save them."""

import csv
import math
import os
import re
import reprlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuro_envs.errors import UsageError, check_size

MAX_BYTES = 2**26
SEPARATORS = ",;\t| "
SPREADSHEET_ERROR = re.compile(r"#[^\sa-z]+")  # such as #N/A, which is a bad value and no comment
SAMPLE = 50  # rows that decide which separator a file has


class Table(NamedTuple):
    path: Path
    values: np.ndarray  # (rows, columns) float64
    lines: np.ndarray  # each row's number in the file, from 1

    def require(self, good: np.ndarray | np.bool_, rule: str) -> None:
        """Raise, naming the first row that is not `good`."""
        if not good.all():
            raise UsageError(f"{self.path}, row {self.lines[good.argmin()]}: {rule}")


def read_table(path: str | os.PathLike[str], columns: int | Sequence[str]) -> Table:
    """Read rows of numbers. `columns` is their count, or their names, which a header may put in any order.

    Blank rows, `#` comments, and a title or header above the data are skipped. Any other row must be whole.
    """
    path = Path(path)
    check_size(path, MAX_BYTES, "a table")
    names = [] if isinstance(columns, int) else [name.lower() for name in columns]
    wanted = list(range(columns if isinstance(columns, int) else len(names)))
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    separator = max(SEPARATORS, key=lambda mark: _numbers_found(path, lines, mark))
    width, numbers = len(wanted), []
    values = array("d")  # and not a list for each row, which the garbage collector would visit again and again
    for number, cells in _rows(path, lines, separator):
        row, heading = [_number(cell, separator) for cell in cells], [cell.lower() for cell in cells]
        if names and not values and set(names) <= set(heading):
            wanted, width = [heading.index(name) for name in names], len(cells)
        elif values or 2 * _count(row) >= min(len(wanted), len(row) + 1):
            if len(row) != width:
                raise UsageError(f"{path}, row {number}: it has {len(row)} values, not {width}")
            for column in wanted:
                if not math.isfinite(row[column]):
                    found = reprlib.repr(cells[column])
                    raise UsageError(f"{path}, row {number}, column {column + 1}: {found} is not a number")
            values.extend(row[column] for column in wanted)
            numbers.append(number)
    if not values:
        raise UsageError(f"{path} has no rows of {len(wanted)} numbers: save it as CSV, in UTF-8")
    return Table(path, np.array(values).reshape(len(numbers), -1), np.array(numbers))


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and (not cells[0].startswith("#") or (len(cells) > 1 and SPREADSHEET_ERROR.fullmatch(cells[0]))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UsageError(f"{path}, row {reader.line_num}: {error}") from None


def _numbers_found(path: Path, lines: list[str], separator: str) -> int:
    """In rows that hold nothing else, as a wrong separator leaves a number here and there."""
    rows = [[_number(cell, separator) for cell in cells] for _, cells in islice(_rows(path, lines, separator), SAMPLE)]
    return sum(_count(row) * (1 + len(row) * (_count(row) == len(row))) for row in rows)


def _count(row: list[float]) -> int:
    return sum(map(math.isfinite, row))


def _number(cell: str, separator: str) -> float:
    """NaN if it is none. Where commas do not separate, they are decimal ones."""
    try:
        return math.nan if "_" in cell else float(cell if separator == "," else cell.replace(",", "."))
    except ValueError:
        return math.nan
