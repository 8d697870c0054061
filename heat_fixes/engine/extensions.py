"""Guard: looks for cinderclient's extensions once.

Heat 18 to 27 scan the whole Python path for them with each new client, and
build a client for each resource.
"""

from __future__ import annotations

import functools
from typing import Any

from cinderclient import client

from heat_fixes.engine.support import seam


def seams() -> list[seam.Seam]:
    return [seam.Seam(client, 'discover_extensions', _discover)]


@functools.cache
def _discover(original: Any, version: str) -> Any:
    return original(version)
