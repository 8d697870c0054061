"""Who may continue on a stack's trust. Keystone's part is in functional/."""

import types
import unittest

from keystoneauth1 import access, fixture

from heat_fixes.clients import renewal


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
