"""Which lookups a stack's create makes only once."""

from tests.cloud import templates as t
from tests.fake import case


def port(network, after=()):
    return t.resource('OS::Neutron::Port', after, network=network)


class Lookups(case.StackCase):
    def test_a_create_confirms_an_id_and_lists_the_extensions_once(self):
        others = {
            'router': t.resource('OS::Neutron::Router'),
            'group': t.resource('OS::Neutron::SecurityGroup'),
            'first': port(t.ref('net')),
            'second': port(t.ref('net'), after=['first']),
        }
        self.create(t.network() | others)
        self.assertEqual(1, len(self.me.calls(r'neutron GET .*/networks\?id')))
        self.assertEqual(1, len(self.me.calls('neutron GET .*/extensions')))

    def test_a_name_that_the_create_makes_ambiguous_is_not_resolved(self):
        net = t.resource('OS::Neutron::Net', name='same')
        self.create({'net': net})
        stack = self.start({'net': net, 'port': port('same', after=['net'])})
        self.fails(stack, 'Multiple network matches')
        self.assertNotIn('ports', self.holdings())

    def test_an_update_confirms_an_id_each_time(self):
        stack = self.create(t.network())
        lookups = r'neutron GET .*/networks\?id'
        before = len(self.me.calls(lookups))
        self.completes(stack.update(t.network() | {'p': port(t.ref('net'))}))
        self.assertGreater(len(self.me.calls(lookups)) - before, 1)
