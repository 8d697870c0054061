"""Guard: parses each key of a sync point once.

Heat 18 to 27 run ``ast.literal_eval`` on every key each time a resource
reports in: a million times for 1,000 resources. In CPython 3.11.5 to 3.11.7,
two threads in it at once can raise SystemError, which fails the stack.
"""

import threading
from typing import Any

import cachetools
from heat.engine import sync_point

from heat_fixes.engine import patch

_parsed: 'cachetools.LRUCache[str, Any]' = cachetools.LRUCache(8192)
_lock = threading.Lock()


@patch.around(sync_point, '_str_unpack_tuple')
def _unpack(proceed: patch.Proceed, key: str) -> Any:
    with _lock:
        if key not in _parsed:
            try:
                _parsed[key] = proceed()
            except SystemError:  # another thread was formatting a traceback
                _parsed[key] = proceed()
        return _parsed[key]
