"""An exception that escapes the worker fails the stack."""

from heat.engine import worker

from heat_fixes.engine import db
from tests.cloud import templates as t
from tests.fake import case


class ErrorsThatEscapeTheWorker(case.StackCase):
    def break_the_worker(self):
        load, troubles = worker.check_resource.load_resource, [OSError('disk')]

        def load_but_once(*args, **kwargs):
            if troubles:
                raise troubles.pop()
            return load(*args, **kwargs)

        self.patchobject(
            worker.check_resource, 'load_resource', new=load_but_once
        )

    def test_a_worker_error_fails_the_stack_and_names_the_resource(self):
        self.break_the_worker()
        stack = self.start({'thing': t.nothing()})
        self.fails(stack, 'could not process resource thing: OSError: disk')
        self.deletes_cleanly(stack)

    def test_a_worker_error_rolls_back_a_stack_that_has_rollback_on(self):
        self.break_the_worker()
        stack = self.start({'thing': t.nothing()}, disable_rollback=False)
        self.assertEqual('ROLLBACK_COMPLETE', stack.wait())

    def test_with_no_database_the_failure_is_left_to_the_watchdog(self):
        self.break_the_worker()
        self.patchobject(db, 'claim_failure', side_effect=KeyError)
        stack = self.start({'thing': t.nothing()})
        self.assertEqual('CREATE_IN_PROGRESS', stack.wait())
        self.assertIn('the watchdog will', self.LOG.output)

    def test_a_snapshots_node_is_not_taken_for_a_resource(self):
        stack = self.create({'thing': t.nothing()})
        (row,) = db.resources([stack.id], locked_only=False)
        self.assertEqual([(stack.id, 'thing')], db.owner_of(row.id))
        self.assertEqual([], db.owner_of(f'{row.id}e0-snapshot'))
