"""Neither the caller's credentials nor the stored ones refuse a delete."""

from tests.cloud import templates as t
from tests.fake import followed


class DeletesThatCannotChangeTheTrust(followed.FollowedCase):
    def setUp(self):
        super().setUp()
        self.stack = self.create(
            {'volume': t.volume(), 'group': t.group(2, 'OS::Neutron::Net')}
        )
        (self.trust,) = self.cloud.keystone.find('trust')

    def leaves_the_trust(self, command, api=None):
        self.completes(self.stack.delete(api))
        self.follow_up()
        self.assertEqual({'trusts': 1}, self.holdings())
        self.assertEqual([self.trust], self.cloud.keystone.find('trust'))
        (left,) = self.leftovers()
        self.assertEqual(
            ('Left behind', command), (left['cause'], left['command'])
        )
        self.assertEqual(1, len(self.stack.events('Left behind: trust')))

    def test_a_colleagues_application_credential_deletes_everything(self):
        colleague = self.me.add_user('colleague')
        self.completes(self.stack.delete(self.me.as_application(colleague)))
        self.all_goes()

    def test_a_colleagues_own_token_deletes_everything(self):
        self.completes(self.stack.delete(self.me.add_user('colleague')))
        self.all_goes()

    def test_the_owners_application_credential_leaves_the_trust_listed(self):
        api = self.me.as_application(self.me.log_in())
        self.leaves_the_trust(
            f'openstack trust delete {self.trust["id"]}', api
        )

    def test_the_trust_of_an_owner_who_has_left_is_listed(self):
        colleague = self.me.add_user('colleague')
        (owner,) = self.cloud.keystone.find('user', id=self.me.api.user)
        owner['roles'] = []
        command = f'openstack trust delete {self.trust["id"]}'
        self.leaves_the_trust(command, colleague)

    def test_a_trust_that_has_been_deleted_is_not_listed(self):
        self.cloud.keystone.remove('trust', self.trust)
        self.completes(self.stack.delete(self.me.add_user('colleague')))
        self.all_goes()

    def test_a_trust_that_cannot_be_decrypted_is_listed_by_its_owner(self):
        self.configure(
            None, auth_encryption_key='another key of 32 characters ...'
        )
        self.leaves_the_trust(
            f'openstack trust list --trustor {self.me.api.user}'
        )

    def test_an_update_is_still_refused_if_it_gets_no_trust(self):
        self.stack.api = self.me.as_application(self.me.add_user('colleague'))
        self.assertRaisesRegex(Exception, 'Delegated', self.refused_update)
        self.assertEqual([self.trust], self.cloud.keystone.find('trust'))

    def refused_update(self):
        self.stack.update({'volume': t.volume()})


class LegacyDeletesThatCannotChangeTheTrust(DeletesThatCannotChangeTheTrust):
    convergence = False
    test_an_update_is_still_refused_if_it_gets_no_trust = None
