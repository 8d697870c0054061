"""Guard: tells ``heat-fixes status`` and ``metrics`` what this process runs.

Each engine process has an RPC listener of its own, with which Heat asks if the
process is alive. The guard adds one method to that listener. The method reads
only the process's memory, and its answer has no secret and no tenant's data.
"""

from __future__ import annotations

import os

from heat.common.context import RequestContext
from heat.engine import service

import heat_fixes
from heat_fixes import features, opts, rescues
from heat_fixes.engine import patch

# The answer gives the effect of these options instead, since different values
# can have the same effect.
_SELECTING_OPTIONS = 'enabled_features', 'disabled_guards'


def patches() -> list[patch.Installable]:
    """Return the patch that adds the RPC method."""
    listener = service.EngineListener
    patch.require(listener, 'listening')
    return [patch.SetAttribute(listener, 'heat_fixes_status', _describe)]


def _describe(
    listener: service.EngineListener, ctxt: RequestContext
) -> dict[str, object]:
    """Answer the command, as a method of Heat's listener.

    The command may be of another release, so the keys may not change.
    """
    enabled = features.enabled()
    return {
        'process': os.getpid(),
        'version': heat_fixes.__version__,
        'features': [feature.name for feature in enabled],
        'guards_off': [
            guard
            for feature in enabled
            for guard in feature.guards
            if not features.has_guard(guard)
        ],
        'options': {
            option.name: _normalized(opts.get()[option.dest])
            for option in opts.OPTS
            if option.name not in _SELECTING_OPTIONS
        },
        'rescues': rescues.counts(),
    }


def _normalized(value: object) -> object:
    """Return an option's value, with a list's order and repeats removed."""
    return sorted(set(value)) if isinstance(value, list) else value
