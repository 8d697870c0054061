"""Whose follow-ups may act on the stack's trust, and when that trust goes."""

from heat.engine import notification

from heat_fixes import compat, database
from heat_fixes.commands import leftovers
from heat_fixes.follow_ups import store, trust
from tests.cloud import proxy
from tests.fake import case, followed

MODELS = compat.database('models')


class CallersWhoseFollowUpsMayNotUseTheTrust(followed.FollowedCase):
    def only_reports(self, stack, why):
        self.assertNotIn('trusts', self.holdings())
        self.assertIn('kept until you delete it', stack.reason)
        self.is_kept(why, volumes=1)

    def test_a_delete_by_another_projects_admin_only_reports(self):
        stack = self.assumed_gone(api=self.cloud.admin)
        self.only_reports(stack, "not in the stack's project")

    def test_a_delete_on_an_application_credential_only_reports(self):
        api = self.me.log_in()
        api.info['application_credential'] = {'id': 'any'}
        self.only_reports(self.assumed_gone(api=api), 'application credential')

    def test_a_delete_with_fewer_roles_than_the_trust_only_reports(self):
        api = self.me.log_in()
        api.info['roles'] = [{'id': 'other', 'name': 'other'}]
        self.only_reports(self.assumed_gone(api=api), 'roles')

    def test_a_delete_only_reports_if_renewal_is_switched_off(self):
        self.configure(renew_expired_tokens=False)
        self.only_reports(self.assumed_gone(), 'renew_expired_tokens')

    def test_a_404_under_a_narrower_trust_does_not_close_the_leftover(self):
        api = self.me.log_in()
        api.info['roles'] = [*api.info['roles'], {'id': 'x', 'name': 'x'}]
        self.assumed_gone(api=api)
        (volume,) = self.cloud.cinder.find('volume')
        volume['project_id'] = 'another'
        self.is_kept('not visible', trusts=None)


class EndOfAKeptTrust(followed.FollowedCase):
    def setUp(self):
        super().setUp()
        self.stack = self.assumed_gone()
        (self.trust,) = self.cloud.keystone.find('trust')

    def test_the_trust_of_a_user_who_has_left_the_project_is_listed(self):
        (user,) = self.cloud.keystone.find('user', id=self.me.api.user)
        user['roles'] = []
        self.is_kept('has left the project', volumes=1, trusts=1)
        commands = [each['command'] for each in self.leftovers()]
        self.assertIn(f'openstack trust delete {self.trust["id"]}', commands)
        self.assertEqual({}, trust.kept())

    def test_a_trust_that_an_older_engine_deleted_ends_the_follow_up(self):
        self.cloud.keystone.remove('trust', self.trust)
        self.is_kept('has been deleted', volumes=1)
        self.assertEqual((1, {}), (len(self.leftovers()), trust.kept()))

    def purge(self):
        database.write(MODELS.SyncPoint.__table__.delete())
        compat.database('api').purge_deleted(0, 'seconds')
        self.assertEqual([], database.rows(MODELS.Stack.__table__.select()))

    def test_the_trust_of_a_purged_stack_is_deleted(self):
        self.purge()
        self.all_goes({'volumes': 1})
        self.assertEqual({}, trust.kept())

    def test_a_purged_stacks_trust_that_keystone_keeps_is_notified(self):
        notify = self.patchobject(notification, 'notify')
        self.purge()
        self.fault('keystone DELETE .*/trusts/', proxy.refusal(403))
        self.follow_up()
        self.assertEqual(
            self.trust['id'], notify.call_args[0][3]['physical_id']
        )

    def test_dismissing_the_last_leftover_deletes_the_trust(self):
        leftovers.dismiss(self.ids['volume'], None)
        self.all_goes({'volumes': 1})

    def test_a_trust_is_listed_until_keystone_is_back_to_delete_it(self):
        outage = self.fault('keystone DELETE', proxy.page(503), case.ALWAYS)
        self.follow_up()
        self.assertEqual(['trust'], [x['type'] for x in self.leftovers()])
        outage.end()
        self.all_goes()

    def test_a_follow_up_finishes_after_an_outage_of_keystone(self):
        self.cloud.keystone.tokens.clear()
        outage = self.away('keystone')
        self.follow_up()
        outage.end()
        self.all_goes()

    def test_no_leftover_record_holds_the_trusts_id_or_a_token(self):
        stored = str(store.of_stack(self.stack.id))
        for secret in (self.trust['id'], *self.cloud.keystone.tokens):
            self.assertNotIn(secret, stored)
