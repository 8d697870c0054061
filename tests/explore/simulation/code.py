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
        before, stock_backend = _attributes(), cfg.CONF.cloud_backend
        self._changed, self._stock = {}, {}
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
        for name in list(sys.modules):
            if name.partition('.')[0] == 'heat_fixes':
                self.modules[name] = sys.modules.pop(name)
        self._backend = cfg.CONF.cloud_backend
        cfg.CONF.set_default('cloud_backend', stock_backend)
        _set(self._stock)
        return self

    def reload(self, features_off, stock):
        """Load the plugin again, with other features off.

        Its modules are not imported again, which would take most of a second.
        The plugin's own loader reads the option and installs what it enables.
        ``stock`` is the Code of stock Heat.
        """
        table = self.modules['heat_fixes.features']
        if set(table.NAMES) != {'core', *features.OPTIONAL}:
            raise ValueError(f'features.OPTIONAL is not {table.NAMES[1:]}')
        if unknown := features_off.difference(features.OPTIONAL):
            raise ValueError(f'These cannot be off: {sorted(unknown)}')
        running = Code.active
        stock.activate()
        sys.modules.update(self.modules)
        cfg.CONF.clear_override('cloud_backend')
        enabled = [name for name in table.NAMES if name not in features_off]
        cfg.CONF.set_override('enabled_features', enabled, 'heat_fixes')
        self.load_plugin()
        self.features_off = features_off
        running.activate()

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
