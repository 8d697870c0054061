"""The code that each engine runs: stock Heat, or Heat with its own plugin.

Engines share a process, and only one runs at a time. So the plugin is imported
once for each, which gives it the memory of a process of its own. What it has
changed in Heat is put in place whenever its engine's turn comes.
"""

import inspect
import re
import sys

from heat.engine import resources
from oslo_config import cfg

from tests.explore import features

_PATCHED = re.compile(r'heat\.|cinderclient\.client$')
_ABSENT = object()


def _attributes():
    """Those of Heat's modules and classes, by owner and name."""
    found = {}
    for name, module in list(sys.modules.items()):
        if _PATCHED.match(name) and '.plugins' not in name:
            classes = [
                each
                for each in vars(module).values()
                if inspect.isclass(each) and each.__module__ == name
            ]
            for owner in (module, *classes):
                for key, value in vars(owner).items():
                    found[owner, key] = value
    return found


def _set(attributes):
    for (owner, name), value in attributes.items():
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)


def _take_plugin_modules():
    """Remove the plugin's modules from ``sys.modules``, and return them."""
    names = [x for x in sys.modules if x.partition('.')[0] == 'heat_fixes']
    return {name: sys.modules.pop(name) for name in names}


class Code:
    """Stock Heat, until ``load_plugin`` is called."""

    active = None

    def __init__(self):
        self.modules = {}
        self.features_off = frozenset()  # as its heat.conf has them
        self._changed, self._stock = {}, {}
        self._backend = cfg.CONF.cloud_backend

    def load_plugin(self):
        """Load it as an engine does. Stock Heat must be in place."""
        before, stock_backend = _attributes(), self._backend
        import heat_fixes

        cfg.CONF.set_override('plugin_dirs', [heat_fixes.plugin_dir()])
        resources._environment = None
        resources.initialise()
        owners = {owner for owner, _ in before}
        for key, value in _attributes().items():
            is_new = value is not before.get(key, _ABSENT)
            if is_new and key[0] in owners and not inspect.ismodule(value):
                self._changed[key] = value
                self._stock[key] = before.get(key, _ABSENT)
        self.modules = _take_plugin_modules()
        self._backend = cfg.CONF.cloud_backend
        cfg.CONF.set_default('cloud_backend', stock_backend)
        _set(self._stock)
        return self

    def with_features_off(self, names, stock):
        """Return a new Code: this plugin, loaded with some features off.

        It is imported afresh, as in a new process. Its modules cannot be used
        again, because Heat makes new classes for its resource types at each
        load, and those modules refer to the earlier classes. ``stock`` is the
        Code of stock Heat.
        """
        known = self.modules['heat_fixes.features'].NAMES
        if set(known) != {'core', *features.OPTIONAL}:
            raise ValueError(f'features.OPTIONAL is not {known[1:]}')
        if unknown := names.difference(features.OPTIONAL):
            raise ValueError(f'These cannot be off: {sorted(unknown)}')
        running = Code.active
        stock.activate()
        _take_plugin_modules()
        cfg.CONF.clear_override('cloud_backend')
        enabled = [name for name in known if name not in names]
        cfg.CONF.set_override('enabled_features', enabled, 'heat_fixes')
        code = Code().load_plugin()
        code.features_off = names
        running.activate()
        return code

    @property
    def features_lacking(self):
        """The features that are off, and those that need any of them."""
        if not self.features_off:
            return set()
        table = self.modules['heat_fixes.features']
        return set(table.NAMES) - {each.name for each in table.enabled()}

    def activate(self):
        if Code.active is not self:
            if Code.active:
                _set(Code.active._stock)
            _set(self._changed)
            sys.modules.update(self.modules)
            cfg.CONF.set_override('cloud_backend', self._backend)
            Code.active = self
