"""A place in Heat that a guard wraps."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeVar

Proceed = functools.partial[Any]  # makes the call that was wrapped
_F = TypeVar('_F', bound=Callable[..., Any])


class Patch:
    """Raises AttributeError unless the place is as the guard expects.

    The wrapper is given ``proceed``, and then those of the call's arguments
    that it has parameters for: the first under any name, and the others under
    Heat's. One with a default may be missing from some releases of Heat.
    """

    def __init__(
        self, owner: Any, name: str, wrapper: Callable[..., Any]
    ) -> None:
        self._owner, self._name, self._wrapper = owner, name, wrapper
        theirs = inspect.signature(self._original()).parameters
        ours = list(inspect.signature(wrapper).parameters.values())[1:]
        self._positions = list(theirs)
        self._wanted = [*theirs][: len(ours[:1])] + [p.name for p in ours[1:]]
        self._defaults = {
            each.name: each.default
            for each in (*ours, *theirs.values())
            if each.default is not each.empty
        }
        if missing := set(self._wanted) - {*theirs, *self._defaults}:
            raise AttributeError(f'{name} takes no {", ".join(missing)}')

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
            given = self._defaults | dict(zip(self._positions, args)) | kwargs
            proceed = functools.partial(original, *args, **kwargs)
            return wrapper(proceed, *(given[name] for name in self._wanted))

        vars(wrapped)['_heat_fixes'] = (*installed, wrapper)
        kind = type(self._attribute())
        plain = kind not in (property, classmethod)
        setattr(self._owner, self._name, wrapped if plain else kind(wrapped))


def around(owner: Any, *names: str) -> Callable[[_F], _F]:
    """Declare a function as the wrapper of some of an owner's methods."""

    def declare(wrapper: _F) -> _F:
        places = vars(wrapper).setdefault('places', [])
        places += [(owner, name) for name in names]
        return wrapper

    return declare


def declared_in(module: types.ModuleType) -> list[Any]:
    """A module's seams: those of ``around``, and those of its ``patches()``."""
    functions = filter(inspect.isfunction, vars(module).values())
    return [
        Patch(owner, name, wrapper)
        for wrapper in functions
        for owner, name in getattr(wrapper, 'places', ())
    ] + getattr(module, 'patches', list)()


class SetAttribute:
    """Sets an attribute, where there is no function to wrap."""

    def __init__(self, owner: Any, name: str, value: object) -> None:
        self.install = functools.partial(setattr, owner, name, value)


def require(owner: object, *names: str) -> None:
    """Check for what a guard uses but does not wrap."""
    for name in names:
        getattr(owner, name)
