"""What an operation could not see the end of is followed up."""

import time

from tests import lost_creates
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base
from tests.functional.base import ALWAYS, IMPATIENT
from tests.lost_creates import THREE

CREATES = lost_creates.CREATES
MAINTENANCE = proxy.page(200)


class FollowedScenario(base.Scenario):
    settings = IMPATIENT

    def comes_to(self, holdings, seconds=120):
        wait_for(
            lambda: self.me.holdings() == holdings,
            f'only {holdings}',
            seconds,
            every=5,
        )


@base.slow
class AssumedGone(FollowedScenario):
    def test_follow_ups_survive_a_restart_and_keep_a_renamed_volume(self):
        self.use_own_heat(IMPATIENT)
        others = {'mine': t.volume(), 'net': t.resource('OS::Neutron::Net')}
        stack = self.create(t.attached() | others)
        mine = stack['mine']
        outage = self.fault('(cinder|nova|neutron)', MAINTENANCE, ALWAYS)
        self.completes(stack.delete())
        self.assertIn('5 objects may remain', stack.reason)
        self.heat.restart(base.with_plugin())
        self.me.api.put('cinder', f'/volumes/{mine}', volume={'name': 'mine'})
        outage.end()
        self.comes_to({'volumes': 1, 'trusts': 1})
        wait_for(lambda: len(self.report('leftovers')) == 1, 'one', every=5)
        self.assertIn('is kept', self.report('leftovers')[0]['outcome'])
        self.me.api.delete('cinder', f'/volumes/{mine}')
        self.comes_to({})
        self.assertEqual([], self.report('leftovers'))
        self.assertEqual(5, len(self.report('leftovers', '--all')))

    def test_a_server_assumed_gone_is_deleted_and_frees_its_volume(self):
        disk = {'volume_id': t.ref('volume'), 'boot_index': -1}
        server = t.server(block_device_mapping_v2=[disk])
        stack = self.create({'volume': t.volume(), 'server': server})
        server, outage = (
            stack['server'],
            self.fault('nova', MAINTENANCE, ALWAYS),
        )
        self.fails(stack.delete(), server, "the stack's own leftover")
        outage.end()
        self.completes(stack.delete())
        self.comes_to({})


@base.slow
class Creates(FollowedScenario):
    def test_a_create_slower_than_request_timeout_is_sent_once(self):
        self.fault(CREATES, proxy.slow(35), 3)
        stack = self.create(THREE)
        self.assertEqual(3, len(self.me.calls(CREATES)))
        self.assertEqual(3, len(stack.events('to answer POST')))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_copies_that_land_after_the_stacks_delete_are_deleted(self):
        late = lost_creates.first_of_each(proxy.late_after_504(130))
        self.fault(CREATES, late, ALWAYS)
        self.completes(self.create(THREE).delete())
        self.comes_to({}, 200)
        self.assertTrue(all(each.answer for each in self.me.calls(CREATES)))
        self.assertEqual([], audit.problems(self.me))

    def test_an_adopted_network_that_vanishes_is_marked_unhealthy(self):
        self.fault('neutron POST', proxy.page(504).after_acting())
        stack = self.create({'net': t.resource('OS::Neutron::Net')})
        self.me.api.delete('neutron', f'/networks/{stack["net"]}')
        wait_for(lambda: stack.events('has vanished'), 'an event', every=5)
        self.assertEqual(
            'CHECK_FAILED', stack.resource('net')['resource_status']
        )

    def test_a_subnet_pool_whose_reply_is_lost_is_made_once(self):
        kind, prefixes = 'OS::Neutron::SubnetPool', ['10.1.0.0/16']
        first = lost_creates.first_of_each(proxy.LOST_REPLY)
        self.fault('neutron POST', first, ALWAYS)
        stack = self.create(
            {
                'plain': t.resource(kind, prefixes=prefixes),
                'named': t.resource(kind, prefixes=prefixes, name='mine'),
            }
        )
        mine = f'/subnetpools?project_id={self.me.id}'
        self.assertEqual(2, len(self.me.api.get('neutron', mine)))
        self.deletes_cleanly(stack)
        self.assertEqual([], self.me.api.get('neutron', mine))

    def test_the_volume_of_a_killed_stock_engine_is_deleted(self):
        self.use_own_heat(plugin=False)
        self.fault('cinder POST', proxy.Fault(acted=True, delay=60))
        stack = self.start({'volume': t.volume()})
        wait_for(lambda: self.me.holdings().get('volumes'), 'the volume')
        self.heat.restart(base.with_plugin())
        self.deletes_cleanly(stack)

    def test_the_image_of_an_unfinished_snapshot_is_deleted(self):
        stack = self.create({'server': t.server()})
        polls = self.fault('glance GET /v2/images/', proxy.page(429), ALWAYS)
        self.me.api.post(self.heat.url, f'{stack.path}/snapshots', name='s')
        wait_for(lambda: polls.hits, 'the image')
        stack.delete()
        time.sleep(3)
        polls.end()
        self.completes(stack)
        mine = f'/v2/images?owner={self.me.id}'
        self.assertEqual([], self.me.api.get('glance', mine)['images'])
