"""Counts a process's SQL statements, in a file that the rig reads."""

import itertools
import mmap
from pathlib import Path

import sqlalchemy


def count():
    path = Path('statements')
    path.write_bytes(bytes(8))
    with path.open('r+b') as file:
        shared = mmap.mmap(file.fileno(), 8)
    numbers = itertools.count(1)

    def note(*args):
        shared[:] = next(numbers).to_bytes(8, 'big')

    sqlalchemy.event.listen(
        sqlalchemy.engine.Engine, 'before_cursor_execute', note
    )
