"""Who may continue on a stack's trust, and when."""

import types
import unittest
from unittest import mock

from heat.common import context, policy
from heat.engine import stack as stacks
from heat.objects import stack as stack_rows
from heat.objects import user_creds
from keystoneauth1 import access, exceptions, fixture

from heat_fixes import action_context, errors
from heat_fixes.action_context import ActionContext
from heat_fixes.clients.auth import renewal, trusts
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.clients.auth.tokens import token


class WhoMayUseTheTrust(unittest.TestCase):
    def refusal(self, token=(), **stored):
        body = fixture.V3Token(user_id='me', project_id='ours')
        body['token'].update(token)
        usual = {'trust_id': 't', 'trustor_user_id': 'me', 'tenant_id': 'ours'}
        credentials = types.SimpleNamespace(**{**usual, **stored})
        return renewal.refusal(access.create(body=body), credentials)

    def test_the_trustor_may_use_the_trust_in_the_same_project(self):
        self.assertIsNone(self.refusal())

    def test_every_other_caller_is_refused_with_the_reason(self):
        self.assertIn('another user', self.refusal(trustor_user_id='them'))
        self.assertIn('another project', self.refusal(tenant_id='theirs'))
        self.assertIn('no trust', self.refusal(trust_id=None))
        robot = {'application_credential': {'id': 'a'}}
        self.assertIn('application credential', self.refusal(robot))
        delegate = {'OS-TRUST:trust': {'id': 'other'}}
        self.assertIn('scoped to a trust', self.refusal(delegate))


class MovingToTheTrust(unittest.TestCase):
    def setUp(self):
        self.session = mock.Mock()
        self.session.get.return_value.status_code = 200
        self.context = mock.Mock(auth_token_info={'token': {}})
        self.log_in = mock.Mock(return_value=token('trust', 3600, 'member'))
        stored = mock.Mock(trustor_user_id='me', tenant_id='ours')
        for owner, name, function in (
            (stack_rows, 'Stack', mock.Mock()),
            (user_creds.UserCreds, 'get_by_id', lambda *args: stored),
            (trusts, 'auth_for', self.new_trust),
        ):
            patcher = mock.patch.object(owner, name, function)
            patcher.start()
            self.addCleanup(patcher.stop)

    def new_trust(self, trust_id, request_id):
        return mock.Mock(
            revocation_checked=set(), auth_url='', get_access=self.log_in
        )

    def auth(self, expires_in, *more_roles):
        caller = token('caller', expires_in, 'member', *more_roles)
        return renewal.RenewingAuth(
            mock.Mock(auth_ref=caller, auth_url=''), self.context
        )

    def token_for(self, auth, service='compute'):
        with action_context.overriding(service=service):
            return auth.get_token(self.session)

    def test_the_trust_is_used_early_only_where_that_costs_nothing(self):
        self.assertEqual('caller', self.token_for(self.auth(130)))
        self.assertEqual('trust', self.token_for(self.auth(110)))
        self.assertEqual('caller', self.token_for(self.auth(110), 'identity'))
        self.assertEqual('caller', self.token_for(self.auth(110, 'admin')))

    def test_a_404_under_a_narrower_trust_does_not_prove_absence(self):
        auth = self.auth(-5, 'admin')
        self.assertEqual('trust', self.token_for(auth))
        with action_context.entered(ActionContext(deleting=True)):
            auth.check_reply('GET', '/seen', 200)
            auth.check_reply('GET', '/seen', 404)
            with self.assertRaisesRegex(errors.TokenExpired, 'fewer roles'):
                auth.check_reply('GET', '/unseen', 404)

    def test_what_only_the_callers_token_has_seen_proves_no_absence(self):
        auth = self.auth(-5, 'admin')
        with action_context.entered(ActionContext(deleting=True)):
            auth.check_reply('GET', '/a', 200)
            self.token_for(auth)
            self.assertRaises(
                errors.TokenExpired, auth.check_reply, 'GET', '/a', 404
            )

    def test_a_token_too_old_to_check_is_used_until_it_gets_a_401(self):
        auth = self.auth(-1900)
        self.assertEqual('caller', self.token_for(auth))
        auth.check_reply('GET', '/a', 200)
        with self.assertRaisesRegex(errors.TokenExpired, 'no longer knows'):
            auth.check_reply('GET', '/a', 401)

    def test_a_revocation_check_in_time_holds_for_the_whole_operation(self):
        self.token_for(self.auth(-5))
        self.session.get.return_value.status_code = 404  # its key has gone
        self.assertEqual('trust', self.token_for(self.auth(-9999)))

    def test_a_revocation_check_before_expiry_is_repeated_after_it(self):
        self.token_for(self.auth(60))
        self.session.get.return_value.status_code = 404
        self.assertEqual('caller', self.token_for(self.auth(-5)))

    def test_the_callers_token_is_kept_until_its_last_seconds(self):
        for seconds, name in ((30, 'caller'), (1, 'trust')):
            found = self.auth(seconds).get_access(self.session)
            self.assertEqual(name, found.auth_token)

    def test_the_catalog_is_still_given_when_renewal_is_refused(self):
        found = self.auth(-1900).get_access(self.session)
        self.assertEqual('caller', found.auth_token)

    def test_a_trust_with_more_roles_than_the_caller_is_refused(self):
        auth = self.auth(-5)
        self.log_in.return_value = token('trust', 99, 'admin')
        self.assertEqual('caller', self.token_for(auth))
        with self.assertRaisesRegex(errors.TokenExpired, 'the token lacks'):
            auth.check_reply('GET', '/a', 401)

    def test_keystones_outage_matters_only_once_the_token_is_due(self):
        early, due = self.auth(60), self.auth(-5)
        self.log_in.side_effect = exceptions.ConnectFailure
        self.assertEqual('caller', self.token_for(early))
        self.assertRaises(exceptions.ConnectFailure, self.token_for, due)

    def test_a_401_before_expiry_is_not_blamed_on_the_expiry(self):
        auth = self.auth(60)
        self.session.get.return_value.status_code = 404
        self.assertEqual('caller', self.token_for(auth))
        self.assertIsNone(auth.check_reply('GET', '/a', 401))

    def test_a_policy_that_hides_revocation_does_not_stop_renewal(self):
        self.session.get.return_value.status_code = 403
        with self.assertLogs(renewal.__name__, 'WARNING'):
            self.assertEqual('trust', self.token_for(self.auth(-5)))

    def test_keystones_500_does_not_count_as_a_revocation_check(self):
        self.session.get.return_value = mock.Mock(
            status_code=500, ok=False, headers={}
        )
        self.assertRaises(
            exceptions.InternalServerError, self.token_for, self.auth(-5)
        )

    def test_only_the_trusts_token_can_be_invalidated(self):
        auth = self.auth(-5)
        self.assertFalse(auth.invalidate())
        self.token_for(auth)
        self.assertTrue(auth.invalidate())

    def test_an_idle_resource_checks_revocation_ten_minutes_after_expiry(self):
        self.context.trust_id = None
        self.context.keystone_session = self.session
        for seconds, asked in ((-590, 0), (-610, 1), (-620, 1)):
            self.context.auth_plugin = self.auth(seconds)
            renewal.check_revocation_early(self.context)
            self.assertEqual(asked, self.session.get.call_count)


class DeleteWithAnExpiredToken(case.StackCase):
    NETWORK = {'net': t.resource('OS::Neutron::Net')}
    LOGIN = 'keystone POST .*/auth/tokens'

    def setUp(self):
        super().setUp()
        # For this, Heat 25 logs in on the trust before it begins a delete.
        self.patchobject(policy.Enforcer, 'check_is_admin', return_value=False)

    def refused(self, stack, api, why):
        self.fails(stack.delete(api), 'Log in again', why)
        self.assertEqual(1, self.holdings()['networks'])

    def test_a_nested_delete_goes_on_with_one_login_on_the_trust(self):
        stack = self.create({'all': t.group(2, 'OS::Neutron::Net')})
        before = len(self.me.calls(self.LOGIN))
        self.completes(stack.delete(self.expired()))
        self.assertNotIn('networks', self.holdings())
        logins = self.me.calls(self.LOGIN)[before:]
        self.assertEqual(1, sum(b'OS-TRUST' in call.body for call in logins))

    def test_the_token_of_another_user_is_not_renewed(self):
        other = self.expired(self.me.add_user('other'))
        self.keep_the_trustor()
        self.refused(self.create(self.NETWORK), other, 'another user')

    def test_the_token_is_not_renewed_if_the_option_is_off(self):
        self.configure(renew_expired_tokens=False)
        self.refused(self.create(self.NETWORK), self.expired(), 'is false')

    def test_a_revoked_token_is_not_renewed(self):
        stack, api = self.create(self.NETWORK), self.expired()
        del self.cloud.keystone.tokens[api.token]
        self.refused(stack, api, 'has been revoked')

    def test_the_token_is_not_renewed_if_keystone_refuses_the_trust(self):
        stack = self.create(self.NETWORK)
        self.fault(self.LOGIN, proxy.refusal(403), case.ALWAYS)
        self.refused(stack, self.expired(), 'trust (HTTP 403)')

    def test_the_token_is_not_renewed_without_a_trustee(self):
        stack = self.create(self.NETWORK)
        self.configure('trustee', auth_type=None)
        self.refused(stack, self.expired(), 'no [trustee]')

    def test_the_token_is_not_renewed_without_stored_credentials(self):
        stack = self.create(self.NETWORK)
        stack_rows.Stack.update_by_id(
            context.get_admin_context(), stack.id, {'user_creds_id': None}
        )
        self.refused(stack, self.expired(), 'has no trust')

    def test_a_trust_login_is_shared_within_one_operation_only(self):
        first = trusts.auth_for('trust', 'request')
        self.assertIs(first, trusts.auth_for('trust', 'request'))
        self.assertIsNot(first, trusts.auth_for('trust', 'next'))
        self.assertIsNot(first, trusts.auth_for('other', 'request'))

    def test_a_nested_stack_needs_a_new_trust_only_for_another_user(self):
        stack = self.create(self.NETWORK)
        before = len(self.me.calls(self.LOGIN))
        row = stack_rows.Stack.get_by_id(context.get_admin_context(), stack.id)
        nested = mock.Mock(owner_id='root', user_creds_id=row.user_creds_id)
        for api, refresh in (
            (self.me.api, False),
            (self.me.add_user('other'), True),
        ):
            caller = context.RequestContext(
                auth_token=api.token,
                auth_token_info={'token': api.info},
                auth_url=api.urls['keystone'],
                user_id=api.user,
                project_id=api.project,
                is_admin=False,
            )
            found = stacks.Stack._check_refresh_cred(caller, nested)
            self.assertEqual(refresh, found)
        self.assertEqual([], self.me.calls(self.LOGIN)[before:])


class LegacyDeleteWithAnExpiredToken(case.StackCase):
    convergence = False

    def test_a_token_that_has_just_expired_is_renewed_for_the_delete(self):
        stack = self.create(DeleteWithAnExpiredToken.NETWORK)
        self.completes(stack.delete(self.expired()))
        self.assertNotIn('networks', self.holdings())
