"""Guard: searches for cinderclient's extensions only once.

Heat 18 to 27 scan the whole Python path for the extensions with each new
client, and build a client for each resource.
"""

from __future__ import annotations

from cinderclient import client

from heat_fixes.engine import patch

_extensions_by_version: dict[str, object] = {}


@patch.around(client, 'discover_extensions')
def _discover_once(proceed: patch.Proceed, version: str) -> object:
    """Return the extensions for an API version, from the first search."""
    if version not in _extensions_by_version:
        _extensions_by_version[version] = proceed()
    return _extensions_by_version[version]
