"""Splitting a text table into lines and cells."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from pcc.errors import FormatError

Line = tuple[int, str]  # the line number and the text
WHITESPACE = " "
SEPARATORS = (WHITESPACE, ";", "\t", "|", ",")
COMMENT = re.compile(r"[#%]+(\s|$)|//")  # not a spreadsheet's #N/A
TRAILING_CHARACTERS = " \t\r\n,;|\x1a"
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*|,\d+)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.I | re.ASCII)


def iterate_lines(path: Path) -> Iterator[Line]:
    """Skip empty rows, and strip trailing separators from all lines but comments."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            for number, line in enumerate(file, start=1):
                if text := line.rstrip(TRAILING_CHARACTERS).lstrip(" "):
                    yield number, line.strip(" \n") if text[0] in "#%/" and COMMENT.match(text) else text
        except UnicodeDecodeError as error:
            raise FormatError("it is not UTF-8 text (UTF-16 or a code page?); save it as UTF-8") from error


def split_cells(line: str, separator: str) -> list[str]:
    line = line.rstrip(TRAILING_CHARACTERS)
    line = line.replace("\t", " ") if separator == WHITESPACE else line
    if '"' not in line:  # several times as fast as the csv module
        cells = line.split(separator)
        return [cell.strip() for cell in cells if cell or separator != WHITESPACE]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise FormatError(f"not a text table: {error}") from error


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_count(line: str) -> bool:
    return line.isdecimal() and len(line) < 19
