"""Ties a method of one of the plugin's types to its feature and to Heat.

Every override of a private method of Heat's is declared with ``overrides``,
so that the engine can check at start that Heat still has that method.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from heat.engine.resource import Resource

from heat_fixes import compat, features
from heat_fixes.features import Feature

_Method = TypeVar('_Method', bound=Callable[..., Any])


class Override:
    """A declared override of one of Heat's methods."""

    def __init__(
        self, method: Callable[..., Any], feature: Feature | None, since: int
    ) -> None:
        self.method, self.feature, self.since = method, feature, since

    def __set_name__(self, owner: type[Resource], name: str) -> None:
        """Put a method that follows the feature's switch in the class."""

        @functools.wraps(self.method)
        def switched(
            resource: Resource, *args: object, **kwargs: object
        ) -> object:
            if self.feature is None or features.is_enabled(self.feature):
                return self.method(resource, *args, **kwargs)
            return getattr(super(owner, resource), name)(*args, **kwargs)

        vars(switched)['override'] = self
        setattr(owner, name, switched)


def overrides(
    feature: Feature | None = None, since: int = 0
) -> Callable[[_Method], _Method]:
    """Declare that a method overrides Heat's method of the same name.

    While ``feature`` is off, the call goes to ``super()`` instead, which leads
    to another of the plugin's base classes or to Heat's own method. With no
    feature, the override always runs. ``since`` is the first release of Heat
    that has the method, if some supported releases lack it.
    """

    def declare(method: _Method) -> _Method:
        return cast(_Method, Override(method, feature, since))

    return declare


def declared_by(replacement: type[Resource]) -> Iterator[Override]:
    """Yield the declared overrides of a type and of its base classes."""
    for owner in replacement.__mro__:
        for value in filter(inspect.isfunction, vars(owner).values()):
            if override := vars(value).get('override'):
                yield override


def mismatches(replacement: type[Resource]) -> Iterator[str]:
    """Describe each override of a type that does not fit this Heat."""
    stock = replacement.__bases__[-1]
    for override in declared_by(replacement):
        name = override.method.__name__
        if 0 < compat.release() < override.since:
            continue
        if not hasattr(stock, name):
            yield f'{stock.__name__} has no method {name}'
        elif not _takes_the_arguments(override.method, getattr(stock, name)):
            yield f'{stock.__name__}.{name} takes other arguments'


def _takes_the_arguments(
    ours: Callable[..., Any], theirs: Callable[..., Any]
) -> bool:
    """Return whether our method takes all the arguments of Heat's."""
    arguments = [
        parameter.name
        for parameter in inspect.signature(theirs).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    try:
        inspect.signature(ours).bind(*arguments)
    except TypeError:
        return False
    return True
