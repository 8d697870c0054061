"""Gateways that lie, and services that are down or slow."""

import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.api import ApiError
from tests.cloud.processes import wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant
from tests.functional import base
from tests.functional.base import ALWAYS

NET = t.resource('OS::Neutron::Net')


class Delivered(base.Scenario):
    def test_a_503_after_the_post_makes_no_second_network(self):
        self.fault('neutron POST', proxy.page(503).after_acting())
        self.create({'net': NET})
        self.leaves({'networks': 1, 'trusts': 1})
        made = [c for c in self.me.calls('neutron POST') if c.answer == 201]
        self.assertEqual(1, len(made))


@base.slow
class Maintenance(base.Scenario):
    """For 28 s of a delete, a gateway answers in place of every service."""

    def test_a_gateways_json_404_is_waited_out_and_nothing_is_assumed(self):
        stack = self.create(
            {'server': t.server(), 'volume': t.volume(), 'net': NET}
        )
        for service in ('nova', 'cinder', 'neutron'):
            self.outage(service, proxy.NO_ROUTE, seconds=28)
        self.deletes_cleanly(stack)
        self.assertEqual([], stack.events('Assumed gone:'))


@base.slow
class LongerThanAnRpcCall(base.Scenario):
    settings = base.STRICT
    SECONDS = base.STRICT['DEFAULT.rpc_response_timeout'] + 5
    LAST_RETRY = 25  # seconds after an outage, by which a retry would come

    def stacks(self):
        return self.me.api.get(self.heat.url, '/stacks?show_nested=true')

    def test_no_nested_stack_outlives_its_parent(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        stack = self.start(
            {'p': t.pause(create=5), 'inner': t.resource('inner.yaml', ['p'])},
            files={'inner.yaml': t.template({'port': port})},
        )
        outage = self.outage('neutron', proxy.page(503), self.SECONDS)
        self.assertNotIn('IN_PROGRESS', stack.wait())
        outage.outlast(self.LAST_RETRY)
        self.deletes_cleanly(stack)
        # Heat lists a stack for a moment after its DELETE_COMPLETE.
        wait_for(lambda: not self.stacks(), 'no stacks', seconds=30)

    def test_a_refused_create_never_starts(self):
        outage = self.outage('glance', proxy.page(503), self.SECONDS)
        with self.assertRaises(ApiError):
            self.start({'server': t.server()})
        outage.outlast(self.LAST_RETRY)
        self.assertEqual([], self.stacks())
        self.leaves()


@base.slow
class Down(base.Scenario):
    @base.extra
    def test_70_waiting_creates_delay_no_other_stack(self):
        self.use_own_heat()
        self.fault('neutron', proxy.page(503), ALWAYS)
        self.start({f'net{n}': NET for n in range(70)})
        time.sleep(60)
        other = Stack(self.heat, Tenant(self.cloud).api, {'a': t.nothing()})
        self.completes(other, seconds=30)
        self.assertLess(len(self.me.calls('neutron')), 200)


@base.slow
class Slow(base.Scenario):
    def attach_completes(self, seconds):
        """Nova holds the request until the server's last attach is done."""
        server, first = self.me.new_server(), self.me.new_volume()
        volume = self.me.new_volume()
        self.me.steer(server, attach_seconds=seconds)
        path = f'/servers/{server}/os-volume_attachments'
        self.me.api.post('nova', path, volumeAttachment={'volumeId': first})
        stack = self.start({'a': t.attachment(server, volume)})
        time.sleep(seconds / 2)
        self.me.steer(server)
        self.completes(stack)
        self.assertEqual({server}, self.me.servers_of(volume))
        self.assertCountEqual(
            [first, volume],
            [each['volumeId'] for each in self.me.api.get('nova', path)],
        )
        held = self.me.api.get('cinder', f'/attachments?volume_id={volume}')
        self.assertEqual(1, len(held))

    def test_an_attach_that_outlasts_both_timeouts_happens_once(self):
        self.use(base.IMPATIENT)
        self.attach_completes(seconds=55)
