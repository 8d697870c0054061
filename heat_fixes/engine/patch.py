"""Monkeypatches that check what they replace.

A guard declares its patches with ``around``, or returns them from a function
named ``patches``. Nothing in Heat changes until a patch is installed.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

# Calls the wrapped function with the arguments that its caller gave.
Proceed = functools.partial[Any]
_Wrapper = TypeVar('_Wrapper', bound=Callable[..., Any])


class Installable(Protocol):
    """A change to one attribute of a class or module of Heat's."""

    @property
    def owner(self) -> object:
        """The class or module that is changed."""

    @property
    def name(self) -> str:
        """The attribute that is changed."""

    def install(self) -> None:
        """Make the change. A second call changes nothing more."""


class Patch:
    """Wraps a function, method or property of Heat's.

    The wrapper is given ``proceed``, and then only those of the call's
    arguments that it has parameters for. The first of them, usually ``self``,
    may have any name. The others must have the names that Heat gives them.
    A parameter with a default may be missing from some releases of Heat.

    The constructor raises AttributeError if the attribute, or an argument that
    the wrapper asks for, does not exist in this Heat.
    """

    def __init__(
        self, owner: object, name: str, wrapper: Callable[..., Any]
    ) -> None:
        self.owner = owner
        self.name = name
        self._wrapper = wrapper
        theirs = inspect.signature(self._original()).parameters
        # The wrapper's first parameter is ``proceed``.
        ours = list(inspect.signature(wrapper).parameters.values())[1:]
        # Heat's names for the call's arguments, and for those that the wrapper
        # is given.
        self._positions = list(theirs)
        self._wanted = [parameter.name for parameter in ours]
        if ours:  # the first is matched by its position
            self._wanted[:1] = self._positions[:1]
        self._defaults = {
            parameter.name: parameter.default
            for parameter in (*ours, *theirs.values())
            if parameter.default is not parameter.empty
        }
        if missing := set(self._wanted) - {*theirs, *self._defaults}:
            raise AttributeError(f'{name} takes no {", ".join(missing)}')

    def _attribute(self) -> Any:
        """Return the attribute as it is stored, without binding it."""
        return inspect.getattr_static(self.owner, self.name)

    def _original(self) -> Callable[..., Any]:
        """Return the plain function inside a property or a classmethod."""
        attribute = self._attribute()
        if isinstance(attribute, property) and attribute.fget:
            return attribute.fget
        return getattr(attribute, '__func__', attribute)

    def install(self) -> None:
        """Put the wrapper in place, unless it is there already."""
        original, wrapper = self._original(), self._wrapper
        installed = getattr(original, '_heat_fixes', ())
        if wrapper in installed:
            return

        @functools.wraps(original)
        def wrapped(*args: object, **kwargs: object) -> object:
            given = self._defaults | dict(zip(self._positions, args)) | kwargs
            proceed = functools.partial(original, *args, **kwargs)
            return wrapper(proceed, *(given[name] for name in self._wanted))

        # The function lists the wrappers inside it, for the check above.
        vars(wrapped)['_heat_fixes'] = (*installed, wrapper)
        descriptor = type(self._attribute())
        if descriptor in (property, classmethod):
            setattr(self.owner, self.name, descriptor(wrapped))
        else:
            setattr(self.owner, self.name, wrapped)


class SetAttribute(NamedTuple):
    """Sets an attribute of Heat's, where there is no function to wrap."""

    owner: object
    name: str
    value: object

    def install(self) -> None:
        """Set the attribute."""
        setattr(self.owner, self.name, self.value)


def around(owner: object, *names: str) -> Callable[[_Wrapper], _Wrapper]:
    """Declare a function as the wrapper of some of an owner's methods.

    ``Patch`` says which arguments the function is given.
    """

    def declare(wrapper: _Wrapper) -> _Wrapper:
        targets = vars(wrapper).setdefault('targets', [])
        targets += [(owner, name) for name in names]
        return wrapper

    return declare


def declared_in(module: types.ModuleType) -> list[Installable]:
    """Return the patches of a module's ``around`` and of its ``patches()``."""
    found: list[Installable] = [
        Patch(owner, name, wrapper)
        for wrapper in filter(inspect.isfunction, vars(module).values())
        for owner, name in getattr(wrapper, 'targets', ())
    ]
    if hasattr(module, 'patches'):
        found += module.patches()
    return found


def require(owner: object, *names: str) -> None:
    """Raise AttributeError if a class or module lacks any of some attributes.

    A guard's ``patches()`` calls this for what the guard uses without wrapping
    it, so that the guard stays off on a Heat that has changed.
    """
    for name in names:
        getattr(owner, name)
