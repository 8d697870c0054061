"""Who may continue on a stack's trust. Keystone's part is in functional/."""

import datetime
import types
import unittest
from unittest import mock

from keystoneauth1 import access, fixture

from heat_fixes import errors
from heat_fixes.clients import operation, renewal


class Refusal(unittest.TestCase):
    def refusal(self, token=(), **stored):
        body = fixture.V3Token(user_id='me', project_id='ours')
        body['token'].update(token)
        usual = {'trust_id': 't', 'trustor_user_id': 'me', 'tenant_id': 'ours'}
        credentials = types.SimpleNamespace(**{**usual, **stored})
        return renewal.refusal(access.create(body=body), credentials)

    def test_the_trustor_may(self):
        self.assertIsNone(self.refusal())

    def test_no_one_else_may(self):
        self.assertIn('another user', self.refusal(trustor_user_id='them'))
        self.assertIn('another project', self.refusal(tenant_id='theirs'))
        self.assertIn('no trust', self.refusal(trust_id=None))
        robot = {'application_credential': {'id': 'a'}}
        self.assertIn('application credential', self.refusal(robot))
        delegate = {'OS-TRUST:trust': {'id': 'other'}}
        self.assertIn('scoped to a trust', self.refusal(delegate))


def token(name, expires_in, *roles):
    expires = datetime.datetime.now(datetime.timezone.utc)
    expires += datetime.timedelta(seconds=expires_in)
    body = fixture.V3Token(
        expires=expires, issued=expires - datetime.timedelta(hours=1)
    )
    body.set_project_scope()
    for role in roles:
        body.add_role(id=role)
    return access.create(body=body, auth_token=name)


class Switching(unittest.TestCase):
    def setUp(self):
        self.session = mock.Mock()
        self.session.get.return_value.status_code = 200
        self.context = mock.Mock(auth_token_info={'token': {}})

    def auth(self, expires_in, *more_roles):
        caller = token('caller', expires_in, 'member', *more_roles)
        auth = renewal.RenewingAuth(
            mock.Mock(auth_ref=caller, auth_url=''), self.context
        )
        auth._trust = mock.Mock(vouched_for=set(), auth_url='')
        auth._trust.get_access.return_value = token('trust', 3600, 'member')
        return auth

    def token_for(self, auth, service='compute'):
        with renewal.calling(service):
            return auth.get_token(self.session)

    def test_early_only_where_that_costs_nothing(self):
        self.assertEqual('caller', self.token_for(self.auth(130)))
        self.assertEqual('trust', self.token_for(self.auth(110)))
        self.assertEqual('caller', self.token_for(self.auth(110), 'identity'))
        self.assertEqual('caller', self.token_for(self.auth(110, 'admin')))

    def test_a_404_under_a_narrower_trust_is_no_proof(self):
        auth = self.auth(-5, 'admin')
        self.assertEqual('trust', self.token_for(auth))
        with operation.running(operation.Scope(deleting=True)):
            auth.check_reply('GET', '/seen', 200)
            auth.check_reply('GET', '/seen', 404)
            with self.assertRaisesRegex(errors.TokenExpired, 'fewer roles'):
                auth.check_reply('GET', '/unseen', 404)

    def test_nor_for_what_only_the_caller_has_seen(self):
        auth = self.auth(-5, 'admin')
        with operation.running(operation.Scope(deleting=True)):
            auth.check_reply('GET', '/a', 200)
            self.token_for(auth)
            self.assertRaises(
                errors.TokenExpired, auth.check_reply, 'GET', '/a', 404
            )

    def test_too_late_to_ask_keystone_or_this_clock_is_fast(self):
        auth = self.auth(-1900)
        self.assertEqual('caller', self.token_for(auth))
        auth.check_reply('GET', '/a', 200)
        with self.assertRaisesRegex(errors.TokenExpired, 'no longer knows'):
            auth.check_reply('GET', '/a', 401)

    def test_a_check_in_time_holds_for_the_whole_operation(self):
        self.token_for(self.auth(-5))
        self.session.get.return_value.status_code = 404  # its key has gone
        self.assertEqual('trust', self.token_for(self.auth(-9999)))

    def test_a_check_before_expiry_does_not(self):
        self.token_for(self.auth(60))
        self.session.get.return_value.status_code = 404
        self.assertEqual('caller', self.token_for(self.auth(-5)))
