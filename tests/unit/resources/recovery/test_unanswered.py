"""An object that was adopted after a lost reply is watched for a while."""

from tests.cloud import audit, proxy
from tests.cloud import templates as t
from tests.fake import case, followed

GAVE_UP = proxy.page(504).after_acting()


class AdoptedObjectsThatAServiceMayUndo(followed.FollowedCase):
    def adopted(self):
        self.fault('neutron POST', GAVE_UP)
        return self.create({'net': t.resource('OS::Neutron::Net')})

    def test_a_vanished_object_makes_its_resource_unhealthy(self):
        stack = self.adopted()
        self.follow_up(140)
        self.cloud.neutron.objects['network'].pop(stack['net'])
        self.follow_up()
        (net,) = stack.resources()
        state = net['resource_action'], net['resource_status']
        self.assertEqual(('CHECK', 'FAILED'), state)
        self.assertTrue(stack.events('has vanished'))
        self.completes(stack.update({'net': t.resource('OS::Neutron::Net')}))
        self.assertEqual([], audit.problems(self.me, stack))

    def test_an_unreadable_404_does_not_make_the_resource_unhealthy(self):
        stack = self.adopted()
        self.fault('neutron GET', proxy.page(404), case.ALWAYS)
        self.follow_up()
        self.assertEqual([], stack.events('has vanished'))

    def test_watching_an_adopted_object_keeps_no_trust_after_the_delete(self):
        self.completes(self.adopted().delete())
        self.assertEqual(({}, []), (self.holdings(), self.leftovers()))
