"""The heat-engine of each of Kolla's images, on the real services."""

import json
import unittest

import heat_fixes
from tests.builds import kolla
from tests.builds.containerfile import add_plugin
from tests.builds.engine import ImageHeat
from tests.cloud import proxy, templates
from tests.cloud.cloud import Cloud
from tests.cloud.stacks import Stack
from tests.cloud.tenant import DETACH, Tenant


class LostDetachReply(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stock = kolla.stock_engine()
        cls.from_containerfile = add_plugin(cls.stock)
        cls.from_override = kolla.engine_with_override()
        cls.cloud = Cloud()
        cls.addClassCleanup(cls.cloud.supervisor.close)

    def start(self, image):
        heat = ImageHeat(self.cloud, image)
        self.addCleanup(heat.kill)
        self.assertIn('uid=42418(heat)', heat.log())
        return heat

    def lose_the_reply(self, heat):
        """Delete a server with a volume, and return the stack's tenant."""
        me = Tenant(self.cloud)
        stack = Stack(heat, me.api, templates.attached())
        self.assertEqual('CREATE_COMPLETE', stack.wait(), stack.reason)
        self.assertEqual({stack['server']}, me.servers_of(stack['volume']))
        me.steer(stack['server'], detach_seconds=3)
        fault = me.inject(DETACH, proxy.LOST_REPLY)
        stack.delete().wait(until='DELETE')
        self.assertTrue(fault.hits)
        return me, stack

    def survives(self, image):
        heat = self.start(image)
        me, stack = self.lose_the_reply(heat)
        self.assertEqual('DELETE_COMPLETE', stack.status(), stack.reason)
        self.assertEqual([202], me.detaches())
        left = me.holdings()
        left.pop('trusts', None)  # which Heat removes a moment later
        self.assertEqual({}, left)

        checked = heat.command('check')
        self.assertEqual(0, checked.returncode, checked.stdout)
        status = heat.command('status', '--json')
        self.assertEqual(0, status.returncode, status.stderr)
        versions = [row['version'] for row in json.loads(status.stdout)]
        self.assertEqual([heat_fixes.__version__] * 2, versions)

    def test_the_containerfiles_engine_detaches_once(self):
        self.survives(self.from_containerfile)

    def test_the_overrides_engine_detaches_once(self):
        self.survives(self.from_override)

    def test_the_engine_without_the_plugin_detaches_twice(self):
        me, _ = self.lose_the_reply(self.start(self.stock))
        self.assertEqual(2, len(me.detaches()))
