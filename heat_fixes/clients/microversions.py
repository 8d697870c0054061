"""Finding a microversion without letting the search end a delete."""

from collections.abc import Callable
from typing import Any

from heat_fixes import action_context


def discover(plugin: Any, ask: Callable[[], str], fallback: str) -> str:
    """If a delete cannot read the version document, use an old version.

    The made-up 404 for that document says nothing about the object, whose
    DELETE must still be sent.
    """
    with action_context.assumptions_made() as assumed:
        try:
            return ask()
        except Exception as error:
            if not (assumed() and plugin.is_not_found(error)):
                raise
        action_context.withdraw(assumed())
    plugin.max_microversion = fallback
    return fallback
