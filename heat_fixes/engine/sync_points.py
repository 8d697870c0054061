"""Guard: parses each key of a sync point once.

Heat 18 to 27 run ``ast.literal_eval`` on every key each time a resource
reports in: a million times for 1,000 resources. In CPython 3.11.5 to 3.11.7,
two threads in it at once can raise SystemError, which fails the stack.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

from heat.engine import sync_point

from heat_fixes.engine.support import seam

_lock = threading.Lock()


def seams() -> list[seam.Seam]:
    return [seam.Seam(sync_point, '_str_unpack_tuple', _unpack)]


@functools.lru_cache(maxsize=8192)
def _unpack(original: Any, key: str) -> Any:
    with _lock:
        try:
            return original(key)
        except SystemError:  # another thread was formatting a traceback
            return original(key)
