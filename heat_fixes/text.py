"""Makes text from users and services safe to show, and formats commands."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterable, Sequence

# The most characters of one word in a command that a message suggests. A UUID
# has 36, and all of an event's reason has 255.
_LONGEST_WORD = 64
# The most names that ``first_few`` gives.
_MOST_NAMED = 10


def printable(text: object) -> str:
    """Return text with a "?" in place of each unprintable character.

    The result cannot control a terminal. Nothing is cut off, which suits the
    cell of a table. None gives an empty string.
    """
    string = '' if text is None else str(text)
    return ''.join(char if char.isprintable() else '?' for char in string)


def sanitize(text: object, limit: int = 300) -> str:
    """Return text as one short line that is safe in an event or a log.

    Control characters, quotes, and the characters with which a shell or HTML
    runs code become spaces. A line of more than ``limit`` characters is cut to
    that length, and "..." is added.
    """
    line = re.sub(r'[^\w .,:/=@()\[\]+-]', ' ', str(text))
    line = ' '.join(line.split())
    return line if len(line) <= limit else line[:limit] + '...'


def command(*words: str) -> str:
    """Return an ``openstack`` command in double quotes, for use in a message.

    Each word is sanitized, so a long or unusual word is not kept exactly.
    """
    safe_words = [sanitize(word, _LONGEST_WORD) for word in words]
    return f'"{shell_line(*safe_words)}"'


def shell_line(*words: str) -> str:
    """Return an ``openstack`` command whose words are quoted for a shell."""
    return shlex.join(['openstack', *map(printable, words)])


def first_few(names: Sequence[str]) -> str:
    """Return a phrase with the first names, and a count of the rest."""
    phrase = ', '.join(names[:_MOST_NAMED])
    more = len(names) - _MOST_NAMED
    return f'{phrase} and {more} more' if more > 0 else phrase


def did_you_mean(word: str, valid_words: Iterable[str]) -> str:
    """Return " Did you mean X?" for the valid word that is closest to a word.

    Return an empty string if no valid word is close.
    """
    closest = difflib.get_close_matches(word, list(valid_words), n=1)
    return f' Did you mean {closest[0]}?' if closest else ''
