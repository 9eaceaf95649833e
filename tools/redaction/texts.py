"""Tells whether text that is not JSON shows a field as a member, as opposed to having the word in a sentence.

Every repeat in these patterns is possessive or bounded, so a search takes linear time.
"""

import re
from functools import lru_cache

from tools.redaction.rules import Match

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|([nrt]))?")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", None: ""}
_STRUCTURE = re.compile(r"[{\[<:=\n\r]")
_OPENS_OBJECT = re.compile(r"""\{|\[\s*+[\[("']|\w\(\w{1,64}+=|"=>""")
_OPENS_TAG = re.compile(r"<[^\W\d]")
_SETTING = re.compile(r"""[\s\-*"']*+([^:=]{1,64}+)[:=][\s*"']*+(.?.?)""")
_AMOUNT = re.compile(r"\W?\d")
_DELIMITERS = ",;\t|│┃"
_HAS_CONTENT = re.compile(r"\w")
_MOST_WORDS_IN_A_HEADING = 5


def plain(text: str) -> str:
    """Without letter case, and without any layer of JSON's escapes."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else _ESCAPED[escape[2]], text)
    return text.casefold()


def shows_a_member(text: str, matches: tuple[Match, ...]) -> bool:
    """The text's nesting is unknown, so a path's other names count wherever they stand in it."""
    text = plain(text)
    if not _STRUCTURE.search(text):
        return False
    for match in matches:
        *leading, name = map(plain, match.needed)
        may_be_here = name and name in text and (match.at_top or all(each in text for each in leading))
        if may_be_here and (_in_object(text, name) or _in_markup(text, name) or _in_lines(text, name)):
            return True
    return False


def _in_object(text: str, name: str) -> bool:
    """Broken JSON, and the notations of Python, JavaScript and their kin."""
    opening = _OPENS_OBJECT.search(text)
    return bool(opening and _object_pattern(name).search(text, opening.start()))


@lru_cache(maxsize=1024)
def _object_pattern(name: str) -> re.Pattern[str]:
    name = re.escape(name)
    # A comment or a fault may stand for the comma before a quoted name.
    member = rf"""(?:[{{,(]\s*+|["'.:/@]){name}(?:[.\[/@][\w.\[\]/*]{{0,64}}+)?["']?\s*+[:=]"""
    column = rf"""[\[(,:]\s*+["']{name}["']\s*+[,\]}}]"""
    return re.compile(f"{member}|{column}")


def _in_markup(text: str, name: str) -> bool:
    opening = _OPENS_TAG.search(text)
    return bool(opening and _markup_pattern(name).search(text, opening.start()))


@lru_cache(maxsize=1024)
def _markup_pattern(name: str) -> re.Pattern[str]:
    name = re.escape(name)
    # An opening tag alone may be a placeholder, as in "Dear <name>,".
    element = rf"<(?:/(?:\w{{1,64}}+:)?{name}\s*+>|(?:\w{{1,64}}+:)?{name}(?:>\d|\s++[\w:]{{1,64}}+=))"
    attribute = rf"""[\s:]{name}\s*+=\s*+["']"""
    label = rf"""(?:name|key|id)=["']{name}["']|>\s*+{name}\s*+</(?:th|td|dt|key|name)>"""
    return re.compile(f"{element}|{attribute}|{label}")


def _in_lines(text: str, name: str) -> bool:
    lines = ["", *filter(_HAS_CONTENT.search, text.splitlines()), ""]
    return any(
        _is_setting(line, name, before, after)
        or _is_heading(line, name, before, after)
        or _is_aligned(line, name, after)
        for before, line, after in zip(lines, lines[1:], lines[2:], strict=False)
        if name in line
    )


def _is_setting(line: str, name: str, *neighbours: str) -> bool:
    """`salary: 1`, as in YAML. Before words, and with no line like it, it is a title: "Salary: what to expect"."""
    setting = _SETTING.match(line)
    if not setting or not _is_named(setting[1], name):
        return False
    return bool(_AMOUNT.match(setting[2]) or any(map(_SETTING.match, neighbours)))


def _is_heading(line: str, name: str, before: str, after: str) -> bool:
    """A cell of CSV, TSV or a Markdown table."""
    if not before and _is_named(line, name):
        return bool(_AMOUNT.match(after)) and " " not in after.strip()
    for delimiter in _DELIMITERS:
        cells = line.split(delimiter)
        beside = max(before.count(delimiter), after.count(delimiter))
        if len(cells) > 1 and beside and any(_is_named(cell, name) for cell in cells if name in cell):
            may_be_prose = delimiter in ",;" and f"{delimiter} " in line
            begins_table = delimiter not in before and beside >= len(cells) - 1 and not _is_sentence(cells)
            if not may_be_prose or begins_table:
                return True
    return False


def _is_aligned(line: str, name: str, after: str) -> bool:
    """A heading in a table that is padded with spaces: an amount stands right below it."""
    padded = f" {line} "
    start = padded.find(f" {name} ")
    if start < 0 or "  " not in line.strip() or "." in line:
        return False
    return any(map(_AMOUNT.match, after[start : start + len(name)].split()))


def _is_sentence(cells: list[str]) -> bool:
    return (
        cells[-1].rstrip().endswith((".", "?", "!", ":"))
        or not cells[-1].strip()
        or any(cell.startswith((" and ", " or ")) or len(cell.split()) > _MOST_WORDS_IN_A_HEADING for cell in cells)
    )


def _is_named(cell: str, name: str) -> bool:
    cell = cell.strip(" \t\"'`*\ufeff")
    return (
        cell == name
        or cell.endswith(f".{name}")
        or (cell.startswith(f"{name}.") and " " not in cell and cell[-1].isalnum())
    )
