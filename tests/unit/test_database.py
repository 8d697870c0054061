"""The plugin's own database calls fail no work that stock Heat finishes."""

import sqlalchemy
from oslo_db import api, exception

from heat_fixes import compat
from tests.cloud import audit, tenant
from tests.cloud import templates as t
from tests.fake import case, wire


class DatabaseOutages(case.StackCase):
    def setUp(self):
        super().setUp()
        self.patchobject(api, 'time', new=self.clock)
        self.back_at = 0
        listener = compat.database('api').get_engine(), 'before_cursor_execute'
        sqlalchemy.event.listen(*listener, self.refuse)
        self.addCleanup(sqlalchemy.event.remove, *listener, self.refuse)

    def refuse(self, connection, cursor, statement, *ignored):
        is_away = self.clock.running and self.clock.now < self.back_at
        if is_away and statement != 'BEGIN':
            raise exception.DBConnectionError()

    def stop_it_in(self, pattern, seconds=45):
        """While a slow request is with its service."""

        def stop():
            self.back_at = self.clock.now + seconds
            self.clock.sleep(6)

        self.fault(pattern, wire.Then(function=stop))

    def test_an_outage_during_an_attach_does_not_fail_the_create(self):
        self.stop_it_in(tenant.ATTACH)
        stack = self.create(t.attached(), disable_rollback=False)
        self.assertEqual('CREATE_COMPLETE', stack.status())
        self.assertEqual([], audit.problems(self.me, stack))

    def test_an_outage_during_a_detach_does_not_fail_the_delete(self):
        stack = self.create(t.attached())
        self.stop_it_in(tenant.DETACH)
        self.deletes_cleanly(stack)

    def test_an_outage_during_a_create_request_leaks_nothing(self):
        for pattern, made in (
            ('nova POST', t.server(name='named')),
            ('cinder POST', t.volume()),
        ):
            self.stop_it_in(pattern)
            stack = self.create({'one': made})
            self.assertEqual([], audit.problems(self.me, stack))
            self.deletes_cleanly(stack)

    def test_an_outage_during_a_markers_removal_leaves_no_stored_data(self):
        self.stop_it_in('cinder GET .*/volumes/')
        stack = self.create({'volume': t.volume()})
        # Heat itself stores the volume's type.
        self.assertEqual({'volume_type': 'default'}, stack.data('volume'))
