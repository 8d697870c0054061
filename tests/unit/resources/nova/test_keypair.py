"""A delete removes the stack's key pair, and never another user's."""

from heat_fixes import resource_data
from tests.cloud import templates as t
from tests.fake import case


class KeyPairsOfDifferentUsers(case.StackCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(t.only(t.cluster('k'), 'key'))

    def with_a_namesake(self, api):
        key = {'name': 'k', 'public_key': 'ssh-rsa theirs'}
        api.post('nova', '/os-keypairs', keypair=key)
        self.completes(self.stack.delete(api))
        return {each['user_id'] for each in self.cloud.nova.find('keypair')}

    def test_a_colleagues_delete_keeps_both_keys_and_records_the_stacks(self):
        colleague = self.me.add_user('colleague')
        owners = self.with_a_namesake(colleague)
        self.assertEqual({colleague.user, self.me.api.user}, owners)
        self.assertEqual(1, len(self.stack.events('Left behind')))

    def test_an_admins_delete_removes_only_the_stacks_key(self):
        admin = self.me.add_admin()
        self.assertEqual({admin.user}, self.with_a_namesake(admin))

    def test_a_stack_with_no_stored_owner_keeps_a_colleagues_key(self):
        self.stack.forget('key', resource_data.KEY_OWNER)
        self.assertEqual(2, len(self.with_a_namesake(self.me.add_user('c'))))

    def test_a_stack_with_no_stored_owner_deletes_its_creators_key(self):
        self.stack.forget('key', resource_data.KEY_OWNER)
        self.deletes_cleanly(self.stack)

    def test_a_replacement_key_of_the_same_name_is_kept(self):
        key = t.resource('OS::Nova::KeyPair', name='k', public_key='new')
        self.completes(self.stack.update({'key': key}))
        (held,) = self.cloud.nova.find('keypair')
        self.assertEqual('new', held['public_key'])
