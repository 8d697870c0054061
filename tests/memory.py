"""Makes the plugin forget what it has learned, as a new process would.

The plugin keeps caches and counters in its modules, and one process runs many
tests. This module finds that state by its type and not by its name, so that
no test needs a private name of the plugin's. It must be imported before any
test has run.
"""

import collections.abc
import copy
import functools
import importlib
import inspect
import pkgutil
import threading

import fixtures

import heat_fixes

_CONTAINERS = (
    collections.abc.MutableMapping,
    collections.abc.MutableSequence,
    collections.abc.MutableSet,
)


def plugin_modules():
    """Import and return every module of the plugin."""
    found = pkgutil.walk_packages(heat_fixes.__path__, 'heat_fixes.')
    return [importlib.import_module(each.name) for each in found]


def _factory(module, name, value):
    """Return what makes a variable's first value, or None for a constant."""
    if name.startswith('__') or name.isupper():
        return None
    if isinstance(value, (type(None), int, float, *_CONTAINERS)):
        return functools.partial(copy.deepcopy, copy.deepcopy(value))
    is_own_object = type(value).__module__ == module.__name__
    # What a thread-local holds ends with its block, or with its thread.
    if is_own_object and not isinstance(value, threading.local):
        return type(value)
    return None


def _resets(module):
    """Yield a function for each variable or cache, which resets it."""
    for name, value in vars(module).items():
        if not inspect.isclass(value) and hasattr(value, 'cache_clear'):
            yield value.cache_clear
        elif make := _factory(module, name, value):
            # A new object, since a dead engine's threads still use the old.
            yield lambda name=name, make=make: setattr(module, name, make())


_RESETS = {module: list(_resets(module)) for module in plugin_modules()}


def forget(*modules):
    """Reset the state of some of the plugin's modules, or else of all."""
    for module in modules or _RESETS:
        for reset in _RESETS[module]:
            reset()


class NewProcess(fixtures.Fixture):
    """Gives the plugin a new process's memory, before and after a test."""

    def _setUp(self):
        forget()
        self.addCleanup(forget)
