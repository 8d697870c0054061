"""A scenario like those of tests/functional, on the fake and in no time."""

import datetime
import unittest

from heat.engine import stack as stacks
from heat.engine.clients.os import openstacksdk
from heat.tests import common
from keystoneauth1 import loading
from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes import clock, compat, database, opts
from heat_fixes.follow_ups import record, rounds
from tests import heat_case
from tests.cloud.proxy import Lasting
from tests.fake.cloud import Cloud, Tenant
from tests.fake.engine import Engine
from tests.fake.stacks import Stack

ALWAYS = float('inf')
SYNC_POINTS = compat.database('models').SyncPoint.__table__
forwards_ports = unittest.skipUnless(
    hasattr(openstacksdk.OpenStackSDKPlugin, 'has_extension'),
    'this Heat has no FloatingIPPortForward that works',
)


def sync_points():
    """Return every row of Heat's table of sync points."""
    return database.rows(SYNC_POINTS.select())


class StackCase(common.HeatTestCase):
    """``me`` is a tenant, and ``cloud.nova`` and the like hold the state."""

    convergence = True
    options = {}  # of [heat_fixes], with which the plugin is loaded

    def setUp(self):
        self.plugin = self.useFixture(heat_case.Plugin(**self.options))
        super().setUp(mock_keystone=False)
        # A mock for the policy's path is opened as descriptor 1, and closed.
        self.patchobject(cfg.ConfigOpts, 'find_file', return_value=None)
        self.useFixture(heat_case.SameJitter())
        # Once an hour has passed, a new connection would be a new database.
        pool = compat.database('api').get_engine().pool
        self.patchobject(pool, '_recycle', new=-1)
        self.cloud = self.useFixture(Cloud())
        self.clock = self.cloud.clock
        self.patchobject(clock, 'time', new=self.clock)
        self._configure_heat()
        self.engine = self.useFixture(Engine(self.clock))
        self.me = Tenant(self.cloud)

    def _configure_heat(self):
        cfg.CONF.clear_override('outage_timeout', opts.GROUP)
        self.configure(
            None,
            convergence_engine=self.convergence,
            error_wait_time=10,
            heat_metadata_server_url='http://heat.invalid',
            stack_domain_admin='heat_admin',
            stack_domain_admin_password='any',
            stack_user_domain_id='heat',
        )
        login = loading.get_auth_plugin_conf_options('v3password')
        cfg.CONF.register_opts(login, 'trustee')
        self.addCleanup(cfg.CONF.unregister_opts, login, 'trustee')
        self.addCleanup(cfg.CONF.reset)  # which must come first
        self.configure(
            'trustee',
            auth_type='v3password',
            auth_url=self.cloud.urls['keystone'],
            username='service',
            password='any',
            user_domain_id='default',
        )

    def configure(self, group=opts.GROUP, /, **options):
        for name, value in options.items():
            cfg.CONF.set_override(name, value, group)

    def restart(self, **options):
        """Kill the engine, and start one with other options of the plugin."""
        self.engine.die()
        self.plugin.reload(**options)

    def keep_the_trustor(self):
        """Keep newer Heats from giving a stack to whoever next operates it."""
        self.patchobject(
            stacks.Stack, '_check_refresh_cred', return_value=False
        )

    def expired(self, api=None):
        """Return a login whose token ran out after Heat's API had taken it."""
        api = api or self.me.log_in()
        then = timeutils.utcnow() - datetime.timedelta(seconds=5)
        for copy in (api.info, self.cloud.keystone.tokens[api.token]):
            copy['expires_at'] = f'{then:%Y-%m-%dT%H:%M:%S.%fZ}'
        return api

    def fault(self, pattern, fault, times=1):
        """A fault of tests/cloud/proxy.py or wire.py, or a function.

        The function is given the call before the service is, and may return
        a fault. The test fails if no call meets the pattern.
        """
        met = []

        def meet(call):
            met.append(call)
            if len(met) > times:
                return None
            return fault(call) if callable(fault) else fault

        self.addCleanup(lambda: self.assertTrue(met, f'no {pattern}'))
        return self.me.inject(pattern, meet, ALWAYS)

    def outage(self, pattern, fault, seconds):
        return self.fault(pattern, Lasting(fault, seconds), ALWAYS)

    def until_called(self, pattern, times=1):
        """Let time pass until Heat has made so many such calls."""
        for _ in range(3000):
            if len(self.me.calls(pattern)) >= times:
                return
            self.clock.sleep(0.1)
        self.fail(f'no {pattern}')

    def follow_up(self, seconds=120):
        """Let time pass, with the engine's rounds of follow-ups."""
        self.patchobject(rounds.LOG, 'exception', side_effect=AssertionError)
        until = self.clock.now + seconds
        while self.clock.now < until:
            self.clock.sleep(rounds.INTERVAL)
            if rounds.run(self.engine.service) or self.clock.now >= until:
                rounds.release_trusts()

    def start(self, resources, **arguments):
        return Stack(self.engine, self.me.api, resources, **arguments)

    def create(self, resources, **arguments):
        return self.completes(self.start(resources, **arguments))

    def ends(self, stack, status):
        result = stack.wait()
        self.assertTrue(result.endswith(status), f'{result}: {stack.reason}')
        return stack

    def completes(self, stack):
        return self.ends(stack, 'COMPLETE')

    def fails(self, stack, *naming):
        self.ends(stack, 'FAILED')
        self.assertNotRegex(stack.reason, 'NoneType|(Type|Key|Attribute)Error')
        for words in naming:
            self.assertIn(words, stack.reason)
        return stack

    def deletes_cleanly(self, stack, leaving=None, api=None):
        self.completes(stack.delete(api))
        self.leaves(leaving)

    def leaves(self, expected=None):
        """A trust may stay for the hour in which a request can still land."""
        expected, held = expected or {}, self.holdings()
        self.assertEqual(expected | {'trusts': 0}, held | {'trusts': 0})
        if held != expected:
            self.clock.sleep(record.REQUEST_SECONDS)
            self.follow_up(20)
        self.assertEqual(expected, self.holdings())

    def holdings(self):
        """Count all that the tenant has in the cloud, by plural."""
        cloud = self.cloud
        counts = {
            plural: len(service.find(kind, project_id=self.me.id))
            for service in (
                cloud.cinder,
                cloud.keystone,
                cloud.neutron,
                cloud.nova,
                cloud.octavia,
            )
            for plural, kind in service.kinds.items()
        }
        for kind in ('project', 'user'):  # which Heat makes for itself
            made = cloud.keystone.find(kind, domain_id='heat')
            counts[f'{kind}s'] = len(made)
        return {plural: count for plural, count in counts.items() if count}
