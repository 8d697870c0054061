"""Creates whose replies are lost, on the fake and on the real services."""

import json
import re

from tests.cloud import audit, proxy
from tests.cloud import templates as t

CREATES = (
    '(nova|neutron|cinder|octavia) (POST (?!.*/action)|PUT .*/add_router_)'
)
ALWAYS = float('inf')
# One resource from each of three services, and what the cloud then holds.
THREE = {
    'server': t.server(),
    'volume': t.volume(),
    'address': t.resource(
        'OS::Neutron::FloatingIP', floating_network='public'
    ),
}
ONE_OF_EACH = {'servers': 1, 'volumes': 1, 'floatingips': 1}
# What Heat makes in Keystone for any stack.
OF_A_STACK = {'trusts': 1, 'projects': 1}


def first_of_each(fault):
    """A fault for the first request for each object."""
    met = set()

    def meet(call):
        body = re.sub(rb'"user_data": "[^"]*"', b'', call.body)
        if (call.path, body) in met:
            return None
        met.add((call.path, body))
        return fault

    return meet


class LostCreates:
    def survives(self, resources, fault):
        self.fault(CREATES, first_of_each(fault), ALWAYS)
        stack = self.create(resources)
        self.assertEqual([], audit.problems(self.me, stack))
        return stack

    def is_wholly_deleted(self, stack):
        self.deletes_cleanly(stack)
        self.assertEqual([], audit.problems(self.me))

    def test_each_object_is_made_once_if_its_reply_is_reset(self):
        stack = self.survives(t.cluster(), proxy.LOST_REPLY)
        group = self.me.api.get(
            'neutron', f'/security-groups/{stack["group"]}'
        )
        rules = group['security_group_rules']
        self.assertCountEqual(
            ['tcp', 'icmp', 'tcp'],
            [r['protocol'] for r in rules if r['direction'] == 'ingress'],
        )
        self.is_wholly_deleted(stack)

    def test_named_objects_are_made_once_and_unmarked_after_a_504(self):
        stack = self.survives(t.named(), proxy.page(504).after_acting())
        held = {key[1]: v for key, v in audit.inventory(self.me).items()}
        self.assertEqual(['after-the-post'], held[stack['net']]['tags'])
        self.assertEqual('mine', held[stack['group']]['description'])
        self.assertEqual({'kept': 'yes'}, held[stack['volume']]['metadata'])
        for name in ('net', 'server', 'balancer', 'pool', 'policy'):
            self.assertFalse(held[stack[name]].get('description'), name)
        self.is_wholly_deleted(stack)

    def test_namesakes_are_left_alone_when_requests_never_arrive(self):
        theirs = self.create(t.named())
        before = audit.inventory(self.me)
        self.fault(CREATES, first_of_each(proxy.RESET), ALWAYS)
        ours = self.create(t.named())
        self.assertEqual([], audit.problems(self.me, theirs, ours))
        self.completes(ours.delete())
        self.assertEqual(before.keys(), audit.inventory(self.me).keys())

    def test_copies_that_arrive_40_seconds_late_are_deleted(self):
        self.fault(CREATES, first_of_each(proxy.late(40)), ALWAYS)
        resources = {
            'net': t.resource('OS::Neutron::Net', name='late'),
            'server': t.server(),
            'volume': t.volume(),
            'address': t.resource(
                'OS::Neutron::FloatingIP', floating_network='public'
            ),
        }
        self.is_wholly_deleted(self.create(resources))
        made = [call for call in self.me.calls(CREATES) if call.answer < 300]
        self.assertEqual(8, len(made))

    def test_a_forbidden_search_fails_the_create_and_sends_no_second(self):
        self.fault('neutron POST', proxy.LOST_REPLY)
        self.fault(r'neutron GET /v2.0/networks\?', proxy.refusal(403), ALWAYS)
        stack = self.start({'net': t.resource('OS::Neutron::Net')})
        self.fails(stack, 'network may exist', 'network list', stack.name)
        self.assertEqual(1, len(self.me.calls('neutron POST')))
        self.completes(stack.delete())
        self.assertEqual(1, len(stack.events('Possibly left')))

    def test_a_key_pair_whose_private_key_was_lost_is_made_again(self):
        self.use_nova('2.91')  # the last that makes keys
        self.fault('nova POST', proxy.LOST_REPLY)
        key = t.resource('OS::Nova::KeyPair', name='k', save_private_key=True)
        stack = self.create({'key': key})
        made = json.loads(self.me.calls('nova POST')[-1].content)['keypair']
        held = self.me.api.get('nova', '/os-keypairs/k')
        self.assertEqual(made['public_key'], held['public_key'])
        self.assertEqual(
            made['private_key'], stack.attribute('key', 'private_key')
        )
