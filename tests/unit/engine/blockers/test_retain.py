"""A user can have a failed delete leave one resource alone."""

from heat.common import exception
from oslo_config import cfg

from tests.fake import cloud
from tests.unit.commands.blocked import BlockedStackCase


class RetainAfterAFailedDelete(BlockedStackCase):
    def test_a_retained_volume_outlasts_its_stack_and_is_listed(self):
        self.fails(self.stack.delete())
        self.mark()
        self.deletes_cleanly(self.stack, {'volumes': 1, 'snapshots': 1})
        (row,) = self.report('leftovers', '--json')
        self.assertEqual([row], self.sent('leftover'))
        self.assertEqual(
            f'openstack volume delete {self.volume}', row['command']
        )
        self.assertEqual('', self.report('leftovers', '--project', 'other'))

    def test_dismissing_a_retained_volume_closes_it_and_deletes_nothing(self):
        self.fails(self.stack.delete())
        self.mark()
        self.completes(self.stack.delete())
        self.report('leftovers', '--dismiss', self.volume, '--project', 'x')
        self.assertEqual(2, self.status)
        self.report('leftovers', '--dismiss', f' {self.volume} ')
        self.assertEqual(('', 0), (self.report('leftovers'), self.status))
        (row,) = self.report('leftovers', '--all', '--json')
        self.assertEqual(('closed', 0), (row['state'], self.status))
        self.report('leftovers', '--dismiss', row['id'])
        self.assertEqual(2, self.status)
        self.assertTrue(self.me.volume(self.volume))

    def test_after_a_retain_is_undone_the_delete_fails_again(self):
        self.fails(self.stack.delete())
        self.mark()
        self.mark(False)
        self.fails(self.stack.delete())

    def test_retain_is_refused_unless_the_stacks_delete_has_failed(self):
        self.assertRaises(exception.NotSupported, self.mark)

    def test_retain_is_forbidden_to_a_reader_and_to_a_stack_user(self):
        self.cloud.keystone.add('role', id='reader', name='reader')
        self.fails(self.stack.delete())
        cfg.CONF.set_override('enforce_new_defaults', True, 'oslo_policy')
        for role in ('reader', 'heat_stack_user'):
            api = self.me.add_user(role, roles=[role])
            self.assertRaises(exception.Forbidden, self.mark, api=api)

    def test_an_administrator_of_another_project_may_retain(self):
        self.fails(self.stack.delete())
        cfg.CONF.set_override('enforce_new_defaults', True, 'oslo_policy')
        admin = cloud.Tenant(self.cloud).add_admin()
        self.mark(api=admin)
        self.completes(self.stack.delete())
        self.assertTrue(self.me.volume(self.volume))
