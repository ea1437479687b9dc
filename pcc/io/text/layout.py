"""Detecting the layout of a text table: its separator, its header and the line of its first point."""

import re
from collections import Counter
from dataclasses import dataclass

from pcc.errors import FormatError
from pcc.io.text.cells import COMMENT, SEPARATORS, WHITESPACE, Line, is_count, is_number, split_cells
from pcc.io.text.header import TEXT_MARK, get_leading_names, is_prose_word, parse_header, split_names

_SPACED_THOUSANDS = re.compile(r"(^|\t)-?\d{1,3}( \d{3})+[.,]\d+(\t|$)")


@dataclass(frozen=True)
class RowShape:
    separator: str
    numeric: tuple[bool, ...]  # for each cell

    def matches_line(self, line: str) -> bool:
        """Whether the line has this width, and a number in each numeric column."""
        cells = split_cells(line, self.separator)
        return len(cells) == len(self.numeric) and all(
            is_number(cell) for cell, is_numeric in zip(cells, self.numeric, strict=True) if is_numeric
        )

    def is_comment(self, line: str) -> bool:
        """A line that starts like a comment is a point if its marker is in a column of names."""
        if COMMENT.match(line):
            return self.numeric[0] or not self.matches_line(line)
        # With numbers after it, a word such as #N/A is a spreadsheet's error in the first cell.
        return (
            line[0] == "#"
            and line[1].isalpha()
            and not any(map(is_number, split_cells(line, self.separator)))
        )


@dataclass
class TableLayout:
    shape: RowShape
    first_point: Line  # the first point
    preamble: list[Line]  # the lines above it
    header: Line | None = None
    names: list[str] | None = None  # from the header, which may not name x, y and z
    has_leading_names: bool = False  # whether `names` covers only the first columns
    count_line: Line | None = None  # holds only the number of points, or of those in the first scan

    @property
    def declared_count(self) -> int | None:
        return None if self.count_line is None else int(self.count_line[1])


def find_row_shape(line: str) -> RowShape | None:
    """Return the separator and the numeric cells of `line`, or None if it has fewer than three numbers."""
    shapes = [RowShape(s, tuple(map(is_number, split_cells(line, s)))) for s in SEPARATORS]
    shapes = [shape for shape in shapes if sum(shape.numeric) >= 3]
    if _SPACED_THOUSANDS.search(line) and "\t" in line:
        return None
    all_numeric = [shape for shape in shapes if all(shape.numeric)]
    # Words may hold spaces, so whitespace is the last choice for a row that has some.
    return min(all_numeric[:1] or shapes, key=lambda shape: shape.separator == WHITESPACE, default=None)


def find_layout(sample: list[Line]) -> TableLayout | None:
    """Return the layout of a file's first lines, or None. The most common row shape is that of a point."""
    lines = [line for _, line in reversed(sample)]
    shapes = [shape for line in lines if not COMMENT.match(line) and (shape := find_row_shape(line))]
    if not shapes:  # every point may have a name such as "# 1"
        shapes = [shape for line in lines if (shape := find_row_shape(line))]
        shapes = [shape for shape in shapes if shape.separator != WHITESPACE]
    if not shapes:
        return None
    shape = Counter(shapes).most_common(1)[0][0]
    start = next(index for index, (_, line) in enumerate(sample) if shape.matches_line(line))
    layout, best_rank = TableLayout(shape, sample[start], sample[:start]), 1
    for number, line in layout.preamble:
        if is_count(line) and layout.count_line is None:
            layout.count_line = number, line
            continue
        rank, names, is_partial = _rank_header(shape, number, line)
        if rank >= best_rank:
            best_rank, layout.header = rank, (number, line)
            layout.names, layout.has_leading_names = names, is_partial
    return layout


def _rank_header(shape: RowShape, number: int, line: str) -> tuple[int, list[str], bool]:
    """Return how likely a line above the points is the header, its names, and whether they are partial.

    A comment or a title has rank 0. A line that may be a corrupt point raises FormatError.
    """
    width, is_comment = len(shape.numeric), bool(COMMENT.match(line))
    names = parse_header(line, shape.separator, width)
    if names and len(names) == width and not (is_comment and _is_prose(line, names)):
        return 4, names, False
    may_be_partial = is_comment or (shape.separator == WHITESPACE and len(names or ()) > width)
    if names and may_be_partial and (leading_names := get_leading_names(names, width)):
        return 3 - is_comment, leading_names, True
    if is_comment:
        return 0, [], False
    if names:
        return 3, names, False
    numeric = [is_number(cell) for cell in split_cells(line, shape.separator)]
    if _may_be_point(line, numeric, width):
        raise FormatError(f"line {number} is neither a title nor a point like those below it: {line[:60]!r}")
    return int(len(numeric) == width), split_names(line, shape.separator), False


def _is_prose(line: str, words: list[str]) -> bool:
    return any(is_prose_word(word) and TEXT_MARK + word not in line for word in words)


def _may_be_point(line: str, numeric: list[bool], width: int) -> bool:
    has_words = re.search(r"[^\W\deE_]", line)
    return bool(
        (re.search(r"\d", line) and not has_words)
        or (len(numeric) == width and any(numeric))
        or numeric[:3] == [True] * 3
        or 2 * sum(numeric) > len(numeric)
    )
