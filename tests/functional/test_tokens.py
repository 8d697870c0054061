"""A token that runs out is renewed, within what its owner was allowed."""

import json
import time

from tests.cloud import seed
from tests.cloud import templates as t
from tests.cloud.api import PASSWORD, Api
from tests.cloud.heat import RELEASE
from tests.cloud.stacks import Stack
from tests.functional import base

SECONDS = base.TOKEN_SECONDS
TRUSTS = {'DEFAULT.reauthentication_auth_method': 'trusts'}


def volume_then_pause(**seconds):
    """On delete, the volume is reached only after the pause."""
    return {'volume': t.volume(), 'pause': t.pause(['volume'], **seconds)}


@base.slow
class Renewal(base.Scenario):
    def expiring(self):
        return self.me.log_in(seconds=SECONDS)

    def test_a_delete_of_nested_stacks_outlives_its_token(self):
        files = {'inner.yaml': t.template(t.attached())}
        resources = {
            'group': t.group(1, 'inner.yaml'),
            'pause': t.pause(['group'], delete=SECONDS),
        }
        stack = self.create(resources, files=files)
        self.deletes_cleanly(stack, api=self.expiring())
        self.assertEqual([202], self.me.detaches())

    def test_a_create_and_an_update_outlive_their_tokens(self):
        files = {'inner.yaml': t.template({'volume': t.volume()})}
        resources = {
            'pause': t.pause(create=SECONDS, update=SECONDS),
            'inner': t.resource('inner.yaml', ['pause']),
        }
        stack = Stack(self.heat, self.expiring(), resources, files)
        stack.api = self.me.api
        self.completes(stack)
        resources['pause']['properties']['value'] = 'new'
        resources['added'] = t.volume(depends_on=['pause'])
        stack.api = self.expiring()
        stack.update(resources)
        stack.api = self.me.api
        self.completes(stack)
        self.leaves({'volumes': 2, 'trusts': 1})


@base.extra
class LegacyRenewal(Renewal):
    settings = base.LEGACY
    test_a_create_and_an_update_outlive_their_tokens = None


@base.slow
class MoreRenewal(base.Scenario):
    @base.extra
    def test_a_delete_is_renewed_with_reauthentication_by_trusts(self):
        self.use(TRUSTS)
        stack = self.create(volume_then_pause(delete=SECONDS))
        self.deletes_cleanly(stack, api=self.me.log_in(seconds=SECONDS))

    @base.extra
    def test_the_delete_of_a_remote_stack_outlives_its_token(self):
        inner = json.dumps(t.template(volume_then_pause(delete=SECONDS)))
        stack = self.create(
            {
                'remote': t.resource('OS::Heat::Stack', template=inner),
                'pause': t.pause(['remote'], delete=SECONDS),
            }
        )
        self.deletes_cleanly(stack, api=self.me.log_in(seconds=SECONDS))

    def test_the_trust_is_deleted_though_the_token_expires_just_before(self):
        stack = self.create({'pause': t.pause(delete=SECONDS)})
        self.deletes_cleanly(stack, api=self.me.log_in(seconds=SECONDS))

    def test_no_token_reaches_the_log_or_the_events(self):
        stack = self.create(volume_then_pause(delete=SECONDS))
        self.deletes_cleanly(stack, api=self.me.log_in(seconds=SECONDS))
        self.assertNotIn('gAAAAA', self.heat.log() + str(stack.events()))


@base.slow
class Refusals(base.Scenario):
    def setUp(self):
        super().setUp()
        self.admin = self.cloud.admin
        self.project = f'/projects/{self.me.id}'

    def stack(self):
        return self.create(volume_then_pause(delete=SECONDS))

    def is_refused(self, stack, why):
        volume = stack['volume']
        self.fails(stack, why)
        self.assertTrue(self.admin.get('cinder', f'/volumes/{volume}'))

    def revoked_during_delete(self, seconds):
        stack, api = self.stack(), self.me.log_in(seconds=seconds)
        stack.delete(api)
        subject = {'X-Subject-Token': api.token}
        self.admin.send('DELETE', 'keystone', '/auth/tokens', headers=subject)
        return stack

    def test_a_revoked_token_is_not_renewed(self):
        self.is_refused(self.revoked_during_delete(3600), 'revoked')

    @base.extra
    def test_a_token_that_is_revoked_and_then_expires_is_not_renewed(self):
        self.is_refused(
            self.revoked_during_delete(SECONDS), 'has been revoked'
        )

    def test_another_users_token_is_not_renewed_on_the_owners_trust(self):
        stack = self.stack()
        stack.delete(self.me.add_user(f'{self.me.name}b', SECONDS))
        if RELEASE < 25:
            self.is_refused(stack, 'belongs to another user')
        else:
            # Heat has replaced the trust with one of the caller's own.
            self.completes(stack)
            self.leaves()

    @base.extra
    def test_an_admin_of_another_project_never_uses_the_owners_trust(self):
        stack, since = self.stack(), time.monotonic()
        admin = Api.log_in(self.cloud.urls, 'admin', 'admin', SECONDS)
        url = self.heat.url % {'project_id': admin.project}
        admin.delete(url, stack.path)
        self.ends(
            stack, 'DELETE_FAILED' if RELEASE < 25 else 'DELETE_COMPLETE'
        )
        # Whatever was done, none of it was with the owner's trust.
        self.assertEqual([], self.me.calls('cinder', since))

    @base.extra
    def test_the_token_of_another_trust_is_not_renewed(self):
        extra = seed.grant(self.admin, self.project, self.me.api.user, 'extra')
        self.admin.put('keystone', extra)
        self.me.api = self.me.log_in()
        stack = self.stack()
        # A trust-scoped token is the one kind that holds only some roles.
        trustee = self.me.add_user(f'{self.me.name}b')
        narrow = {
            'trustor_user_id': self.me.api.user,
            'trustee_user_id': trustee.user,
            'project_id': self.me.id,
            'impersonation': True,
            'roles': [{'name': 'member'}],
        }
        trust = self.me.api.post('keystone', '/OS-TRUST/trusts', trust=narrow)
        user = {'id': trustee.user, 'password': PASSWORD}
        auth = {
            'identity': {'methods': ['password'], 'password': {'user': user}},
            'scope': {'OS-TRUST:trust': {'id': trust['id']}},
        }
        stack.delete(Api(self.cloud.urls, auth, SECONDS))
        self.is_refused(stack, 'scoped to a trust')

    @base.extra
    def test_the_token_of_an_application_credential_is_not_renewed(self):
        stack = self.stack()
        stack.delete(self.me.as_application(self.me.api, SECONDS))
        self.is_refused(stack, 'application credential')

    @base.extra
    def test_a_token_is_not_renewed_after_its_role_is_removed(self):
        stack = self.stack()
        stack.api = self.me.add_user(f'{self.me.name}b')
        stack.delete(self.me.log_in(seconds=SECONDS))
        role = seed.grant(self.admin, self.project, self.me.api.user, 'member')
        self.admin.delete('keystone', role)
        self.is_refused(stack, 'expired')


class ApplicationCredentials(base.Scenario):
    """Keystone lets such a login neither make nor delete a trust."""

    @base.extra
    def test_a_colleagues_application_deletes_the_stack_and_its_trust(self):
        stack = self.create({'group': t.group(1, 'OS::Neutron::Net')})
        colleague = self.me.add_user(f'{self.me.name}b')
        self.deletes_cleanly(stack, api=self.me.as_application(colleague))

    @base.extra
    def test_the_owners_application_leaves_the_trust_listed(self):
        stack = self.create({'volume': t.volume()})
        (trust,) = self.me.trusts()
        self.completes(stack.delete(self.me.as_application(self.me.api)))
        self.leaves({'trusts': 1})
        (left,) = self.report('leftovers')
        self.assertEqual(trust['id'], left['physical_id'])


class Load(base.Scenario):
    """Logins grow with engine processes, not with resources."""

    def logins(self, since):
        return len(self.me.calls('keystone POST /v3/auth/tokens', since))

    @base.extra
    def test_nested_stacks_share_one_login_on_the_trust(self):
        self.use(TRUSTS)
        files = {'inner.yaml': t.template({'volume': t.volume()})}
        stack = self.create({'group': t.group(6, 'inner.yaml')}, files=files)
        self.assertEqual(1, self.logins(0))
        self.deletes_cleanly(stack)
        self.assertLessEqual(self.logins(0), 2)
