"""Guard: parses each key of a sync point only once.

Heat 18 to 27 run ``ast.literal_eval`` on every key each time a resource
reports to the sync point: a million times for 1,000 resources. In CPython
3.11.5 to 3.11.7, two threads that are in that function at once can raise
SystemError, which fails the stack.
"""

from __future__ import annotations

import threading

import cachetools
from heat.engine import sync_point

from heat_fixes.engine import patch

# The tuples that Heat has parsed, by their text.
_parsed: cachetools.LRUCache[str, tuple[object, ...]]
_parsed = cachetools.LRUCache(maxsize=8192)
_lock = threading.Lock()


@patch.around(sync_point, '_str_unpack_tuple')
def _parse_once(proceed: patch.Proceed, key: str) -> tuple[object, ...]:
    """Return a key's tuple from the cache, and parse one key at a time."""
    with _lock:
        if key not in _parsed:
            try:
                _parsed[key] = proceed()
            except SystemError:
                # The lock does not keep out a thread that is formatting a
                # traceback, which uses the parser too.
                _parsed[key] = proceed()
        return _parsed[key]
