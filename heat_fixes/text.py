"""Makes text from users and services safe to show, and words commands."""

from __future__ import annotations

import re
import shlex


def printable(text: object) -> str:
    """For a table's cell: whole, but unable to steer a terminal."""
    shown = '' if text is None else str(text)
    return ''.join(each if each.isprintable() else '?' for each in shown)


def sanitize(text: object, limit: int = 300) -> str:
    """One bounded line that means nothing to a terminal, a shell or HTML."""
    line = re.sub(r'[^\w .,:/=@()\[\]+-]', ' ', str(text))
    line = ' '.join(line.split())
    return line if len(line) <= limit else line[:limit] + '...'


def command(*words: str) -> str:
    return f'"{shell_line(*(sanitize(word, 64) for word in words))}"'


def shell_line(*words: str) -> str:
    return shlex.join(['openstack', *map(printable, words)])
