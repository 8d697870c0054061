"""An operator runs only some features, or switches some off."""

import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.cloud.tenant import DETACH
from tests.functional import base

CORE = {'heat_fixes.enabled_features': 'core'}


@base.slow
class Features(base.Scenario):
    def test_core_alone_gives_the_three_fixes_and_writes_no_marker(self):
        self.use_own_heat(CORE)
        stack = self.create(
            t.attached()
            | {
                'net': t.resource('OS::Neutron::Net', name='named'),
                'pause': t.pause(['attachment'], delete=base.TOKEN_SECONDS),
            }
        )
        self.me.steer(stack['server'], detach_seconds=3)
        self.fault(DETACH, proxy.LOST_REPLY)
        self.fault('cinder DELETE', proxy.page(404))
        self.fault('neutron DELETE', proxy.page(404))
        expiring = self.me.log_in(seconds=base.TOKEN_SECONDS)
        self.deletes_cleanly(stack, api=expiring)
        self.assertEqual([202], self.me.detaches())
        creates = self.me.calls('(cinder|neutron|nova) POST')
        self.assertEqual([], [c for c in creates if b'heat_fixes' in c.body])
        self.assertRegex(
            self.heat.log(), r'4 resource types.*Features: core(?!,)'
        )

    @base.extra
    def test_a_create_in_flight_is_not_leaked_by_a_switch_to_core(self):
        self.use_own_heat()
        held = proxy.Fault(acted=True, delay=60)
        rule = self.fault('(cinder|neutron) POST', held, times=2)
        net = t.resource('OS::Neutron::Net', name='named')
        stack = self.start({'net': net, 'volume': t.volume()})
        wait_for(lambda: rule.hits == 2, 'the requests')
        time.sleep(3)
        self.heat.restart(base.with_plugin(), CORE)
        self.completes(stack.delete())
        wait_for(lambda: not self.me.holdings(), 'the follow-up', every=5)
