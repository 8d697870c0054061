"""Lets HeatTestCase, which expects a source checkout, run on any Heat."""

import os
import random
import sys

import fixtures
import requests
from heat.engine import resources
from oslo_config import cfg

import heat_fixes
from heat_fixes import loader, opts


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
    """Loads the plugin as the engine does, before HeatTestCase.setUp."""

    def _setUp(self):
        self.addCleanup(cfg.CONF.reset)
        cfg.CONF.set_override('environment_dir', _shipped('environment.d'))
        cfg.CONF.set_override('plugin_dirs', [heat_fixes.plugin_dir()])
        # Some of Heat's tests call a made-up host, and expect to fail.
        refuse = {'side_effect': requests.ConnectionError()}
        adapter = requests.adapters.HTTPAdapter
        self.useFixture(fixtures.MockPatchObject(adapter, 'send', **refuse))
        opts.get()
        cfg.CONF.set_override('outage_timeout', 0, opts.GROUP)
        resources.initialise()
        loader.load()  # again, since each test resets the options
