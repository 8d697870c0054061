"""The caller's context is stored so that only an engine can read it."""

import json

from heat.common import context as contexts
from heat.common import crypt, exception
from heat.engine import resource
from heat.objects import sync_point
from oslo_config import cfg

from heat_fixes.engine import db
from tests.cloud import templates as t
from tests.fake import case, watched, wire

NETWORK = {'net': t.resource('OS::Neutron::Net')}


class SavedContext(watched.WatchedCase):
    def interrupted(self):
        self.die_in('neutron POST')
        return self.ends(self.start(NETWORK), 'IN_PROGRESS')

    def record(self):
        points = case.sync_points()
        found = (each for each in points if 'caller' in each.entity_id)
        return next(found, None)

    def test_heats_published_key_does_not_decrypt_the_context(self):
        stack = self.interrupted()
        data = self.record().input_data
        self.assertRaises(
            exception.InvalidEncryptionKey,
            crypt.decrypt,
            data['method'],
            data['caller'],
        )
        self.completes(stack)

    def test_no_context_is_saved_if_the_configuration_has_no_secret(self):
        stack = self.create(NETWORK)
        cfg.CONF.set_override('auth_type', None, 'trustee')
        self.keep_the_trustor()
        self.die_in('cinder POST')
        stack.update(NETWORK | {'volume': t.volume()}).wait()
        self.assertIsNone(self.record())
        self.fails(stack, 'engine died')

    def test_a_context_that_cannot_be_decrypted_fails_the_stack(self):
        stack = self.interrupted()
        self.configure('trustee', password='rotated')
        self.fails(stack, 'not resumed', 'cannot be decrypted')

    def test_a_context_saved_by_release_1_1_0_is_resumed(self):
        seen = []
        self.fault('neutron POST', wire.Then(function=self.engine.die))
        handle = resource.Resource.create

        def create(created):
            seen.append(created.context.to_dict())
            return handle(created)

        self.patchobject(resource.Resource, 'create', new=create)
        stack = self.ends(self.start(NETWORK), 'IN_PROGRESS')
        traversal = self.record().traversal_id
        db.forget_caller(traversal)
        caller = json.dumps({'context': seen[0], 'converge': False})
        method, secret = crypt.encrypt(caller)
        row = {
            'entity_id': 'heat_fixes_caller_1',
            'traversal_id': traversal,
            'is_update': True,
            'atomic_key': 0,
            'stack_id': stack.id,
            'input_data': {'method': method, 'caller': secret},
        }
        sync_point.SyncPoint.create(contexts.get_admin_context(), row)
        self.assertEqual(1, len(self.completes(stack).events('Resumed')))
