"""Lays out the rows of a report so that they fit the terminal."""

from __future__ import annotations

import shutil
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

import prettytable

from heat_fixes.text import printable

# The fewest characters to which a column is wrapped. A UUID then stays whole.
_NARROWEST = 36


def render(
    rows: Sequence[Mapping[str, object]], columns: Sequence[str]
) -> str:
    """Return some columns of the rows as a table.

    The last column is wrapped if need be. If the others leave too little room
    for that, each row becomes a table of its own, with a line for each field.
    Output to a pipe or a file is ``$COLUMNS`` wide, or else 80 characters.
    """
    width = shutil.get_terminal_size().columns
    cells = [[printable(row[name]) for name in columns] for row in rows]
    side_by_side = _fitted(columns, cells, width)
    if _width_of(side_by_side) <= width:
        return side_by_side
    return '\n'.join(
        _fitted(
            ('field', 'value'), list(zip(columns, row)), width, header=False
        )
        for row in cells
    )


def _fitted(
    columns: Sequence[str],
    cells: Sequence[Sequence[str]],
    width: int,
    header: bool = True,
) -> str:
    """Return a table, with its last column wrapped to fit ``width``."""
    unwrapped = _table(columns, cells, header)
    last_column = unwrapped.partition('\n')[0].split('+')[-2]
    # The column has a space on each side of its text.
    room = width - (_width_of(unwrapped) - len(last_column)) - 2
    room = max(room, _NARROWEST)
    wrapped = [[*others, _wrapped(last, room)] for *others, last in cells]
    return _table(columns, wrapped, header)


def _wrapped(text: str, width: int) -> str:
    # textwrap counts characters, and a wide character takes two columns.
    is_wide = any(unicodedata.east_asian_width(char) in 'WF' for char in text)
    return textwrap.fill(
        text, width // 2 if is_wide else width, break_on_hyphens=False
    )


def _table(
    columns: Sequence[str], cells: Sequence[Sequence[str]], header: bool
) -> str:
    table = prettytable.PrettyTable(list(columns), header=header)
    table.align = 'l'
    for row in cells:
        table.add_row(list(row))
    return table.get_string()


def _width_of(table: str) -> int:
    return len(table.partition('\n')[0])
