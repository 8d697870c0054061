"""A port that Nova will not move fails the replace at once."""

from tests.cloud import templates as t
from tests.fake import case


def on_a_port(user_data):
    return {
        'port': t.resource('OS::Neutron::Port', network='shared'),
        'server': t.server(
            networks=[{'port': t.ref('port')}], user_data=user_data
        ),
    }


class ServersWhosePortsCannotMove(case.StackCase):
    def is_refused_until_undone(self, action, status, undoing):
        stack = self.create(on_a_port('a'))
        server = stack['server']
        self.me.act(server, action, status)
        began = self.clock.now
        self.fails(stack.update(on_a_port('b')), f'server {undoing} {server}')
        self.assertLess(self.clock.now - began, 6)
        self.assertNotIn('delete the server', stack.reason)
        (port,) = self.cloud.neutron.find('port')
        self.assertEqual(server, port['device_id'])
        self.me.act(server, undoing, 'ACTIVE')
        self.completes(stack.update(on_a_port('b')))
        self.assertEqual(stack['server'], port['device_id'])
        self.assertIsNone(self.me.server(server))

    def test_a_shelved_server_is_to_be_unshelved(self):
        self.is_refused_until_undone('shelve', 'SHELVED_OFFLOADED', 'unshelve')

    def test_a_suspended_server_is_to_be_resumed(self):
        self.is_refused_until_undone('suspend', 'SUSPENDED', 'resume')

    def test_a_locked_server_is_to_be_unlocked(self):
        self.is_refused_until_undone('lock', 'ACTIVE', 'unlock')
