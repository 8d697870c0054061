"""The object of a request that lands after its resend is found and deleted."""

from heat_fixes.follow_ups import record
from tests import lost_creates
from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, followed, wire
from tests.lost_creates import OF_A_STACK, ONE_OF_EACH, THREE

CREATES = lost_creates.CREATES
GAVE_UP = proxy.page(504).after_acting()


class LateCopiesOfACreate(followed.FollowedCase):
    def create_with(self, fault, resources=THREE):
        self.fault(CREATES, lost_creates.first_of_each(fault), case.ALWAYS)
        return self.create(resources)

    def test_copies_that_land_minutes_after_a_504_are_deleted(self):
        stack = self.create_with(proxy.late_after_504(300))
        self.assertNotIn('may remain', stack.reason)
        self.assertEqual([], self.leftovers())
        self.follow_up(300)
        self.all_goes(ONE_OF_EACH | OF_A_STACK)
        self.assertEqual([], audit.problems(self.me, stack))
        self.completes(stack.delete())
        self.assertEqual({}, self.holdings())

    def test_copies_that_land_after_the_stacks_delete_are_deleted(self):
        stack = self.create_with(proxy.late_after_504(300))
        self.assertIn('3 objects may', self.completes(stack.delete()).reason)
        self.follow_up(300)
        self.all_goes()

    def test_a_generated_name_long_after_a_reset_is_only_recorded(self):
        stack = self.create_with(proxy.late(300), {'server': t.server()})
        self.completes(stack.delete())
        self.follow_up(300)
        self.is_kept('', servers=1, trusts=None)
        (server,) = self.cloud.nova.find('server')
        self.assertTrue(
            stack.events(f'Possibly left: OS::Nova::Server {server["id"]}')
        )

    def test_a_copy_of_a_volume_that_its_owner_has_attached_is_kept(self):
        server = self.me.new_server()
        stack = self.create_with(proxy.late(100), {'volume': t.volume()})
        self.clock.sleep(110)
        (copy,) = set(self.cloud.cinder.objects['volume']) - {stack['volume']}
        self.me.attach(server, copy)
        self.is_kept('is used by', volumes=2)
        self.me.detach(server, copy)
        self.completes(stack.delete())
        self.is_kept('is used by', volumes=1)

    def test_a_copy_of_a_server_that_was_given_a_floating_ip_is_kept(self):
        server = t.server(name='same', networks=[{'network': 'shared'}])
        stack = self.create_with(proxy.late(100), {'server': server})
        self.clock.sleep(110)
        neutron = self.cloud.neutron
        (port,) = (
            x
            for x in neutron.find('port')
            if x['device_id'] != stack['server']
        )
        neutron.add('floatingip', self.me.id, port_id=port['id'])
        self.is_kept('floating IP', servers=2)

    def test_a_request_that_never_lands_is_closed_after_an_hour(self):
        self.completes(self.create_with(proxy.RESET).delete())
        self.clock.sleep(record.REQUEST_SECONDS)
        self.all_goes()

    def test_a_duplicate_server_goes_even_if_nova_deletes_it_softly(self):
        self.cloud.nova.deletes_softly = True
        self.fault('nova POST', proxy.late(5.5))
        self.create({'server': t.server(name='same')})
        self.assertEqual(1, self.holdings()['servers'])

    def test_a_server_list_that_lacks_a_cell_proves_no_absence(self):
        self.cloud.nova.is_cell_down = True
        self.fault('nova POST', GAVE_UP)
        stack = self.fails(self.start({'server': t.server()}), 'may exist')
        self.assertEqual(1, len(self.me.calls('nova POST')))
        self.assertIn('may remain', self.completes(stack.delete()).reason)
        self.follow_up()
        self.cloud.nova.is_cell_down = False
        self.all_goes()

    def test_a_search_that_a_delete_could_not_read_is_followed_up(self):
        self.fault('cinder POST', wire.Then(function=self.engine.die))
        stack = self.ends(self.start({'volume': t.volume()}), 'IN_PROGRESS')
        outage = self.away('cinder')
        self.completes(stack.delete())
        outage.end()
        self.all_goes()
