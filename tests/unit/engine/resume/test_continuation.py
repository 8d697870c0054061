"""A resumed step does all that the first would have done, and no more."""

import datetime
import json

from heat.common import context as contexts
from heat.engine import resource
from heat.objects import resource as resources

from tests.cloud import proxy, tenant
from tests.cloud import templates as t
from tests.fake import watched


class StoredDataOfAResumedUpdate(watched.WatchedCase):
    def test_a_failed_updates_attachment_is_not_put_back_by_a_later_one(self):
        stack = self.create(t.attached())
        self.fault('cinder POST .*/action', proxy.refusal(403))
        changed = {'volume': t.volume(read_only=True)}
        self.fails(stack.update(t.attached() | changed))
        self.assertNotIn('heat_fixes_detached', str(stack.data('volume')))
        self.detaches_for_good(stack)

    def test_an_attachment_that_an_older_engine_noted_is_not_put_back(self):
        stack = self.create(t.attached())
        stale = json.dumps({stack['server']: '/dev/vdb'})
        stack.remember('volume', 'heat_fixes_detached_from_1', stale)
        self.detaches_for_good(stack)

    def detaches_for_good(self, stack):
        server = {'server': t.server()}
        self.completes(stack.update(server | {'volume': t.volume()}))
        self.die_in('cinder POST .*/action')
        self.completes(stack.update(server | {'volume': t.volume(size=2)}))
        self.assertEqual(set(), self.me.servers_of(stack['volume']))
        # Heat itself stores the volume's type.
        self.assertEqual({'volume_type': 'default'}, stack.data('volume'))

    def test_a_death_at_the_end_of_an_attachments_move_detaches_once(self):
        a, b = self.me.new_server(), self.me.new_server()
        volume = self.me.new_volume()
        stack = self.create({'tie': t.attachment(a, volume)})
        self.die_at(resource.Resource, '_update_stored_properties')
        self.completes(stack.update({'tie': t.attachment(b, volume)}))
        self.assertEqual({b}, self.me.servers_of(volume))
        self.assertEqual(1, len(self.me.calls(tenant.DETACH)))
        self.assertEqual({}, stack.data('tie'))

    def test_an_update_on_an_engine_with_a_slow_clock_replaces_nothing(self):
        def named(name):
            balancer = t.only(t.balancer(), 'balancer')
            balancer['balancer']['properties']['name'] = name
            return balancer

        stack = self.create(named('a'))
        balancer = stack['balancer']
        self.die_in('octavia PUT')
        stack.update(named('b')).wait()
        early = {'updated_at': datetime.datetime(2001, 1, 1)}
        admin, row = contexts.get_admin_context(), stack.row('balancer')
        resources.Resource.update_by_id(admin, row.id, early)
        self.assertEqual(balancer, self.completes(stack)['balancer'])
