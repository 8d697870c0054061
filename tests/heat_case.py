"""Lets HeatTestCase, which expects a source checkout, run on any Heat."""

import functools
import hashlib
import os
import random
import sys
import warnings

import fixtures
import requests
from heat.engine import resources
from oslo_config import cfg

import heat_fixes
import heat_fixes.resources
from heat_fixes import engine, features, loader, opts
from tests import memory


def _shipped(name):
    places = [
        os.path.join(root, 'etc/heat', name) for root in (sys.prefix, '/')
    ]
    return next(filter(os.path.isdir, places), places[0])


class SameJitter(fixtures.Fixture):
    """Makes the pauses between retries the same in every run."""

    def _setUp(self):
        self.addCleanup(random.setstate, random.getstate())
        random.seed(27)


class Plugin(fixtures.Fixture):
    """Loads the plugin as a new engine does, before HeatTestCase.setUp.

    The arguments are options of ``[heat_fixes]``. After the test, Heat has no
    guards and the plugin remembers nothing.
    """

    def __init__(self, **options):
        self._options = {'outage_timeout': 0} | options

    def _setUp(self):
        self.useFixture(memory.NewProcess())
        self.addCleanup(cfg.CONF.reset)
        self.addCleanup(_put, _UNPATCHED)
        cfg.CONF.set_override('environment_dir', _shipped('environment.d'))
        cfg.CONF.set_override('plugin_dirs', [heat_fixes.plugin_dir()])
        # Some of Heat's tests call a made-up host, and expect to fail.
        refuse = {'side_effect': requests.ConnectionError()}
        adapter = requests.adapters.HTTPAdapter
        self.useFixture(fixtures.MockPatchObject(adapter, 'send', **refuse))
        # Each new process derives a key, which is slow on purpose.
        self.useFixture(
            fixtures.MockPatchObject(hashlib, 'pbkdf2_hmac', _derive_key)
        )
        opts.get()
        resources.initialise()  # which loads plugins only the first time
        self._as_loaded = _patchable()
        self.reload(**self._options)

    def reload(self, **options):
        """Load the plugin anew, with some options of ``[heat_fixes]`` changed.

        Heat then has only the guards and the types that the options enable.
        What the test itself has patched in Heat stays as it is.
        """
        for name, value in options.items():
            cfg.CONF.set_override(name, value, opts.GROUP)
        patched_by_the_test = {
            target: value
            for target, value in _patchable().items()
            if value is not self._as_loaded[target]
        }
        _put(_UNPATCHED)
        memory.forget()
        types = loader.load()
        self._as_loaded = _patchable()
        _put(patched_by_the_test)
        if 'enabled_features' in options:
            self._register_only(types)

    def _register_only(self, types):
        """Have Heat use these of the plugin's types, and its own otherwise."""
        env = resources.global_env()
        for name, ours in heat_fixes.resources.all_types().items():
            self.addCleanup(_register, name, env.get_class(name))
            _register(name, types.get(name, ours.__bases__[-1]))


def _register(name, kind):
    # Heat logs each change, and warns of a deprecated type.
    with fixtures.FakeLogger(), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        resources.global_env().register_class(name, kind)


def _patchable():
    """Return the present value of every attribute that a guard patches."""
    return {
        (owner, name): vars(owner).get(name, _ABSENT)
        for owner, name in _TARGETS
    }


def _put(values):
    for (owner, name), value in values.items():
        if value is not _ABSENT:
            setattr(owner, name, value)
        elif name in vars(owner):
            delattr(owner, name)


_ABSENT = object()  # the class inherits the attribute, or a guard adds it
_TARGETS = {
    (each.owner, each.name)
    for feature in features.ALL
    for guard in feature.guards
    for each in engine.patches_of(feature, guard)
}
_UNPATCHED = _patchable()
_derive_key = functools.cache(hashlib.pbkdf2_hmac)
