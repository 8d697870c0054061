"""No stack hangs silently, and the watchdog leaves healthy ones alone."""

import time
from pathlib import Path

from tests.cloud import heat
from tests.cloud import templates as t
from tests.cloud.processes import wait_for
from tests.functional import base


def sabotaged():
    directories = [str(Path(__file__).with_name('saboteur'))]
    directories += [heat.plugin_dir()] * base.with_plugin()
    return base.QUICK_HEARTBEAT | {
        'DEFAULT.plugin_dirs': ','.join(directories),
        'heat_fixes.watchdog_rollback': True,
    }


def nested(count, seconds):
    inner = {'a': t.pause(create=seconds), 'b': t.nothing(['a'])}
    resources = {
        f'n{n}': t.resource('inner.yaml', ['go']) for n in range(count)
    }
    return {
        'resources': resources | {'go': t.nothing()},
        'files': {'inner.yaml': t.template(inner)},
    }


@base.extra
class Size(base.Scenario):
    @base.heavy
    def test_a_stack_of_520_resources_completes(self):
        self.use_own_heat()
        stack = self.start({f'r{n}': t.nothing() for n in range(520)})
        self.completes(stack, seconds=900)

    @base.heavy
    def test_70_nested_stacks_that_start_together_complete(self):
        self.use_own_heat()
        self.completes(self.start(**nested(70, 15)), seconds=400)


@base.slow
class Hangs(base.Scenario):
    def test_an_exception_before_heats_handler_fails_the_stack(self):
        self.use(sabotaged())
        self.fails(
            self.start({'unloadable': t.nothing()}),
            'unloadable',
            'the database has gone away',
        )

    def test_a_stack_with_a_lost_message_times_out_and_rolls_back(self):
        self.use(sabotaged())
        resources = {
            'volume': t.volume(),
            'lost': t.nothing(['volume']),
            'later': t.nothing(['lost']),
        }
        stack = self.start(resources, timeout_mins=1)
        undone = self.start(
            {'volume': t.volume(), 'lost': t.nothing()},
            timeout_mins=1,
            disable_rollback=False,
        )
        self.fails(stack, seconds=180)
        self.assertEqual('Timed out while waiting for lost', stack.reason)
        wait_for(lambda: undone.events('ROLLBACK started'), 'the rollback')
        self.leaves({'volumes': 1, 'trusts': 2})


@base.slow
class HealthyStacks(base.Scenario):
    def test_healthy_stacks_are_left_alone_beside_a_dead_engine(self):
        self.use_own_heat(base.QUICK_HEARTBEAT)
        # Its second delete begins while the dead engine still holds a lock.
        steps = {'a': t.pause(delete=20), 'b': t.pause(delete=1)}
        steps['c'] = t.pause(['a'], delete=1)
        redeleted = self.create(steps).delete()
        wait_for(
            lambda: (
                redeleted.resource('a')['resource_status']
                == 'DELETE_IN_PROGRESS'
            ),
            'the delete',
        )
        self.heat.restart(base.with_plugin())
        redeleted.delete()

        hook = {'resources': {'held': {'hooks': 'pre-create'}}}
        hooked = self.start(
            {'held': t.nothing()}, environment={'resource_registry': hook}
        )
        handle = t.resource('OS::Heat::WaitConditionHandle')
        wait = t.resource(
            'OS::Heat::WaitCondition', handle=t.ref('h'), timeout=600
        )
        waiting = self.start({'h': handle, 'wait': wait})
        slow = self.start({'p': t.pause(create=50)})
        overtaken = self.start({'p': t.pause(create=40)})
        time.sleep(5)
        overtaken.update({'p': t.pause(create=40), 'more': t.nothing(['p'])})

        for stack in (slow, overtaken, redeleted):
            self.completes(stack)
        for stack, name, signal in (
            (hooked, 'held', {'unset_hook': 'pre-create'}),
            (waiting, 'h', {'status': 'SUCCESS'}),
        ):
            path = f'{stack.path}/resources/{name}/signal'
            self.me.api.post(self.heat.url, path, **signal)
            self.completes(stack)


class ForgottenLock(base.Scenario):
    @base.extra
    def test_a_stack_is_deleted_after_the_write_of_an_unlock_has_failed(self):
        self.use(sabotaged())
        stack = self.fails(self.start({'locked': t.volume()}))
        self.deletes_cleanly(stack)
