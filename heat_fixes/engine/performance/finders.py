"""Guard: a stack's create looks each flavor and image up once.

Heat 18 to 27 do so several times for every server, unless a cache is set up.
Only what was found is remembered, for one operation, and so for one caller.
"""

from __future__ import annotations

import threading
from typing import Any

import cachetools
from heat.engine import stack
from heat.engine.clients.os import glance, neutron, nova

from heat_fixes.engine import patch

_found: cachetools.TTLCache[tuple[Any, ...], Any]
_found = cachetools.TTLCache(maxsize=1024, ttl=60)
# An update may be replacing the very thing that has the name.
_creates: cachetools.TTLCache[str, bool]
_creates = cachetools.TTLCache(maxsize=1024, ttl=3600)
_lock = threading.Lock()


@patch.around(stack.Stack, '__init__')
def _load(proceed: patch.Proceed, home: Any) -> None:
    proceed()
    if not home.owner_id:
        with _lock:
            # An update loads its stack before it builds the new one.
            is_new = home.state == (home.CREATE, home.IN_PROGRESS)
            _creates.setdefault(home.context.request_id, is_new)


@patch.around(nova.NovaClientPlugin, 'find_flavor_by_name_or_id', 'get_flavor')
@patch.around(glance.GlanceClientPlugin, 'find_image_by_name_or_id')
@patch.around(neutron.NeutronClientPlugin, 'has_extension')
def _find(proceed: patch.Proceed, plugin: Any) -> Any:
    with _lock:
        is_create = _creates.get(plugin.context.request_id)
    if not is_create:
        return proceed()
    where = plugin.context.request_id, plugin._get_region_name()
    key = *where, proceed.func, repr((proceed.args[1:], proceed.keywords))
    with _lock:
        found = _found.get(key)
    if found is None:
        found = proceed()
        with _lock:
            _found[key] = found
    return found
