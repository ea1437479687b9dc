"""Column names from the lines above the points of a text file."""

import re
from collections.abc import Sequence
from itertools import takewhile

from pcc.io.columns import AXES, find_axis_names, get_default_name, has_axes
from pcc.io.text.cells import SEPARATORS, WHITESPACE, is_number, split_cells

TEXT_MARK = "'"  # before a name, stops a spreadsheet from evaluating it as a formula
MARKER_CHARACTERS = "#%/ \t"
_AXIS_WITH_UNIT = re.compile(r"([xyz])(\s*\(.*\)|\s*\[\D*\]|[_/](m|cm|mm|ft))", re.IGNORECASE)
_UNIT = re.compile(r"\(.*\)|\[\D*\]")
_LABEL = re.compile(r"^(columns?|fields?|format|header|order)\s*[:=]\s*", re.IGNORECASE)
_ONE_WORD_NAME = re.compile(r"n?[xyz]|[rgb]f?|red|green|blue|alpha|intensity", re.IGNORECASE)
_PROSE_WORDS = ("and", "are", "from", "in", "is", "of", "the", "with")
_ROLES = {
    "x": "x e east easting lon long longitude",
    "y": "y n north northing lat latitude",
    "other": "time timestamp gps t id index point number no name frame range azimuth intensity",
}
_ROLE_BY_WORD = {word: role for role, words in _ROLES.items() for word in words.split()}


def is_prose_word(word: str) -> bool:
    """Return whether `word`, without a TEXT_MARK, shows that a comment is a sentence and not a header."""
    return is_number(word) or word in _PROSE_WORDS


def resolve_axes(names: Sequence[str]) -> list[str]:
    """Return `names` with axes such as `X` or `X(m)` spelled x, y and z."""
    unitless_names = list(names)
    if not has_axes(unitless_names):
        unitless_names = [match[1] if (match := _AXIS_WITH_UNIT.fullmatch(name)) else name for name in names]
    if not has_axes(unitless_names):
        return list(names)
    axes = dict(zip(find_axis_names(unitless_names), AXES, strict=True))
    return [axes.get(key, name) for key, name in zip(unitless_names, names, strict=True)]


def parse_header(line: str, separator: str = ",", width: int | None = None) -> list[str] | None:
    """Return the column names in a line that includes x, y and z, or None.

    Args:
        line: The line, which may be a comment.
        separator: The separator to try first.
        width: The number of columns. A split into that many names is preferred.
    """
    line = _LABEL.sub("", line.lstrip(MARKER_CHARACTERS))
    candidates = [split_names(line, choice) for choice in (separator, *SEPARATORS)]
    candidates += [_join_units(split_names(line, WHITESPACE)), re.split(r"\s{2,}", line.strip())]
    candidates = [names for names in candidates if has_axes(resolve_axes(names))]
    return min(candidates, key=lambda names: len(names) != width, default=None)


def split_names(line: str, separator: str) -> list[str]:
    cells = enumerate(split_cells(line, separator))
    return [cell.removeprefix(TEXT_MARK) or get_default_name(index) for index, cell in cells]


def get_leading_names(words: list[str], width: int) -> list[str] | None:
    """Return the unambiguous names of a header with spaces in names, as in `X Y Z Point Source ID`."""
    words = _join_units(words)
    pairs = zip(words, resolve_axes(words), strict=True)
    names = [word for word, _ in takewhile(lambda pair: _ONE_WORD_NAME.fullmatch(pair[1]), pairs)][:width]
    if not has_axes(resolve_axes(names)):
        return None
    return [*names, " ".join(words[len(names) :])] if len(names) + 1 == width < len(words) else names


def contradicts_leading_axes(comment: str, separator: str, width: int, may_be_shifted: bool) -> bool:
    """Whether a comment describes columns that do not start with x and y.

    `may_be_shifted` says that the values of the fourth column could be coordinates.
    """
    comment = _LABEL.sub("", comment.lstrip(MARKER_CHARACTERS)).lower()
    if re.search(r"(?<![\w.])\d", comment):  # a value, as in "origin x=10 y=20"
        return False
    roles = [_ROLE_BY_WORD.get(word) for word in re.findall(r"[^\W_]+", comment)]
    if "x" in roles and "y" in roles:
        return roles.index("y") < roles.index("x") or (may_be_shifted and roles[0] != "x")
    return may_be_shifted and roles[:1] == ["other"] and len(split_cells(comment, separator)) == width


def _join_units(words: list[str]) -> list[str]:
    names: list[str] = []
    for word in words:
        names.append(f"{names.pop()} {word}" if names and _UNIT.fullmatch(word) else word)
    return names
