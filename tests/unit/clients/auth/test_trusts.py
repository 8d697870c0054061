"""A login on a trust is shared, and so is its failure."""

import unittest
from unittest import mock

from keystoneauth1 import exceptions

from heat_fixes import action_context, clock
from heat_fixes.clients.auth import trusts
from tests.unit.clients.auth.tokens import token


class TrustLogins(unittest.TestCase):
    def setUp(self):
        self.now = 100
        patcher = mock.patch.object(clock, 'now', lambda: self.now)
        patcher.start()
        self.addCleanup(patcher.stop)
        self.login = mock.Mock(auth_url='')
        self.auth = trusts.TrustAuth(self.login)
        self.login.get_auth_ref.side_effect = [
            exceptions.ConnectFailure(),
            token('trust', 3600),
        ]

    def fails(self):
        self.assertRaises(exceptions.ConnectFailure, self.auth.get_token, None)

    def test_a_failed_login_is_remembered_for_five_seconds(self):
        self.fails()
        self.now = 104.9
        self.fails()
        self.now = 105
        self.assertEqual('trust', self.auth.get_token(None))

    def test_the_failure_of_a_login_with_no_retries_is_not_remembered(self):
        with action_context.without_retries():
            self.fails()
        self.assertEqual('trust', self.auth.get_token(None))

    def test_a_trusts_token_is_reused_for_most_of_its_life(self):
        for life, left, logins in (
            (3600, 130, 1),
            (3600, 110, 2),
            (200, 60, 1),
            (200, 40, 2),
        ):
            login = mock.Mock(auth_url='')
            login.get_auth_ref.return_value = token('trust', left, life=life)
            auth = trusts.TrustAuth(login)
            auth.get_token(None)
            auth.get_token(None)
            self.assertEqual(logins, login.get_auth_ref.call_count)
