"""Finding a microversion without letting the search end a delete."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heat_fixes.clients import operation


def discover(plugin: Any, ask: Callable[[], str], fallback: str) -> str:
    """If a delete cannot read the version document, use an old version.

    The made-up 404 for that document says nothing about the object, whose
    DELETE must still be sent.
    """
    assumptions = operation.current().assumptions
    before = len(assumptions)
    try:
        return ask()
    except Exception as error:
        if len(assumptions) == before or not plugin.is_not_found(error):
            raise
    del assumptions[before:]
    plugin.max_microversion = fallback
    return fallback
