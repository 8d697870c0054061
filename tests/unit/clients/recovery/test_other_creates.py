"""Lost creates of the types that have no journal."""

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case, followed
from tests.lost_creates import OF_A_STACK

GAVE_UP = proxy.page(504).after_acting()


def pool(**more):
    kind, prefixes = 'OS::Neutron::SubnetPool', ['10.1.0.0/16']
    return {'pool': t.resource(kind, prefixes=prefixes, **more)}


class LostCreatesOfTypesThatAreNotReplaced(followed.FollowedCase):
    def by_hand(self):
        fields = {'name': 'mine', 'prefixes': ['10.1.0.0/16'], 'shared': False}
        made = self.me.api.post('neutron', '/subnetpools', subnetpool=fields)
        self.clock.sleep(2)
        return made['id']

    def test_each_kind_of_lost_call_makes_exactly_one_subnet_pool(self):
        for fault in (proxy.RESET, proxy.LOST_REPLY, proxy.page(504), GAVE_UP):
            for resources in (pool(), pool(name='mine')):
                self.fault('neutron POST', fault)
                stack = self.create(resources)
                self.assertEqual(1, self.holdings()['subnetpools'])
                self.deletes_cleanly(stack)

    def test_a_users_subnet_pool_of_the_same_name_is_not_taken(self):
        for fault in (proxy.RESET, proxy.LOST_REPLY):
            theirs = self.by_hand()
            self.fault('neutron POST', fault)
            self.completes(self.create(pool(name='mine')).delete())
            self.follow_up()
            held = self.cloud.neutron.objects['subnetpool']
            self.assertEqual([theirs], list(held))
            held.clear()

    def test_a_late_copy_of_a_subnet_pool_is_deleted(self):
        self.fault('neutron POST', proxy.late_after_504(100))
        self.create(pool())
        self.follow_up(100)
        self.all_goes({'subnetpools': 1} | OF_A_STACK)

    def test_an_object_with_no_proof_is_resent_only_after_a_reset(self):
        scope = {'s': t.resource('OS::Neutron::AddressScope', name='mine')}
        self.fault('neutron POST', proxy.LOST_REPLY)
        self.assertTrue(self.create(scope).events('a duplicate may exist'))
        self.fault('neutron POST', GAVE_UP)
        self.fails(self.start(scope), 'may have taken effect', 'may remain')
        self.assertEqual(3, self.holdings()['address_scopes'])

    def test_a_create_with_no_search_is_resent_as_often_as_in_heat(self):
        role = {'role': t.resource('OS::Keystone::Role')}
        self.fault('keystone POST .*/roles', proxy.RESET)
        stack = self.create(role)
        self.assertEqual(1, len(stack.events('a duplicate may exist')))
        self.fault('keystone POST .*/roles', proxy.RESET, case.ALWAYS)
        since = self.clock.now + 1
        self.clock.sleep(1)
        self.fails(self.start(role), 'may have taken effect')
        self.assertEqual(
            3, len(self.me.calls('keystone POST .*/roles', since))
        )
