"""A place in Heat that a guard wraps."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from heat_fixes.clients.operation import around_steps as around_steps


class Seam:
    """Raises AttributeError unless the place is as the guard expects.

    The wrapper is called with the original and then the call's arguments.
    Those that it names must be the original's, or lead them if it passes the
    rest through.
    """

    def __init__(
        self, owner: Any, name: str, wrapper: Callable[..., Any]
    ) -> None:
        self._owner, self._name, self._wrapper = owner, name, wrapper
        ours = _named_parameters(wrapper)[2:]
        theirs = _named_parameters(self._original())[1:]
        takes = {
            p.kind.name for p in inspect.signature(wrapper).parameters.values()
        }
        passes_on = takes >= {'VAR_POSITIONAL', 'VAR_KEYWORD'}
        if (theirs[: len(ours)] if passes_on else theirs) != ours:
            raise AttributeError(f'{name} takes {theirs}, not {ours}')

    def _attribute(self) -> Any:
        return inspect.getattr_static(self._owner, self._name)

    def _original(self) -> Any:
        attribute = self._attribute()
        if isinstance(attribute, property):
            return attribute.fget
        return getattr(attribute, '__func__', attribute)

    def install(self) -> None:
        original, wrapper = self._original(), self._wrapper
        installed = getattr(original, '_heat_fixes', ())
        if wrapper in installed:
            return

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        vars(wrapped)['_heat_fixes'] = (*installed, wrapper)
        kind = type(self._attribute())
        plain = kind not in (property, classmethod)
        setattr(self._owner, self._name, wrapped if plain else kind(wrapped))


class Replacement:
    """Sets an attribute, where there is no function to wrap."""

    def __init__(self, owner: Any, name: str, value: object) -> None:
        self.install = functools.partial(setattr, owner, name, value)


def require(owner: object, *names: str) -> None:
    """Check for what a guard uses but does not wrap."""
    for name in names:
        getattr(owner, name)


def _named_parameters(function: Callable[..., Any]) -> list[str]:
    return [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind.name in ('POSITIONAL_OR_KEYWORD', 'KEYWORD_ONLY')
    ]
