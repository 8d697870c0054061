"""Two heat-engine workers on RabbitMQ and MariaDB."""

import json
import os
import re
import signal
import subprocess
import time

from tests.cloud import audit, heat, proxy, services, tenant
from tests.cloud import templates as t
from tests.cloud.processes import say, wait_for
from tests.functional import base, guests


def paused_storage(size=1):
    steps = t.network() | {'pause': t.pause(['subnet'], create=10)}
    return (
        steps
        | t.attached()
        | {'volume': t.volume(depends_on=['pause'], size=size)}
    )


@base.alone
class AFleet(base.Scenario):
    """Before Production, whose Heat would take this one's messages."""

    def status(self):
        done = self.heat.command('status', '--json')
        rows = json.loads(done.stdout)
        up = [row for row in rows if row['state'] == 'up']
        return done.returncode, len(rows), up

    def test_status_and_metrics_tell_what_the_engines_run_and_have_done(self):
        self.use_own_heat(production=True)
        self.fault('neutron POST', proxy.LOST_REPLY)
        stack = self.create({'net': t.network()['net']})
        rescue = f'INFO .* cause=lost_reply stack={stack.id} request_id=req-'
        self.assertEqual(1, len(re.findall(rescue, self.heat.log())))
        self.heat.add_dead_engines(198)
        code, count, up = self.status()
        self.assertEqual((0, 200), (code, count))
        self.assertCountEqual(self.heat.workers(), [e['process'] for e in up])

        first = self.heat.add_engine(plugin=False)
        self.addCleanup(self.cloud.supervisor.kill, first)
        wait_for(lambda: len(self.status()[2]) == 4, 'the new engines')
        code, _, up = self.status()
        self.assertEqual((1, 2), (code, sum(not e['version'] for e in up)))
        metrics = self.heat.command('metrics').stdout
        for line in '{plugin="yes"} 2.0', '{plugin="no"} 2.0':
            self.assertIn(f'heat_fixes_engines{line}', metrics)
        counts = re.findall(r'cause="lost_reply".* (.*)', metrics)
        self.assertCountEqual(['0.0', '1.0'], counts)
        lint = [services.ROOT / 'tools/promtool', 'check', 'metrics']
        subprocess.run(lint, input=metrics, text=True, check=True)


@base.alone
class AnUpgrade(base.Scenario):
    """Before Production, whose Heat would take this one's messages."""

    def delete_with_its_trust(self, stack):
        """Heat removes it after DELETE_COMPLETE, unless killed just then."""
        trusts = self.me.holdings()['trusts']
        self.completes(stack.delete())
        wait_for(lambda: self.me.holdings()['trusts'] < trusts, 'the trust')

    def test_stacks_survive_a_rolling_upgrade_and_the_plugins_removal(self):
        if not heat.released(heat.FIRST_RELEASE):
            self.skipTest("needs the project's git history")
        self.use_own_heat(plugin=heat.FIRST_RELEASE, production=True)
        stacks = [self.start(paused_storage()) for _ in range(2)]
        for stack in stacks:
            wait_for(lambda s=stack: s['net'], 'the network')
        old = self.heat.add_engine(plugin=True)
        stacks += [self.start(paused_storage()) for _ in range(2)]
        for stack in stacks:
            self.completes(stack)
        for stack in stacks:
            stack.update(paused_storage(size=2))
        for stack in stacks:
            self.completes(stack)
        self.assertEqual([], audit.problems(self.me, *stacks))
        self.delete_with_its_trust(stacks.pop())
        self.cloud.supervisor.kill(old)
        self.delete_with_its_trust(stacks.pop(0))
        stacks.append(self.start(paused_storage()))
        new = self.heat.add_engine(plugin=False)
        self.completes(stacks[-1])
        self.assertEqual([], audit.problems(self.me, *stacks))
        self.cloud.supervisor.kill(new)
        for stack in stacks:
            stack.delete()
        for stack in stacks:
            self.completes(stack)
        self.leaves()


@base.alone
class ANewContainer(base.Scenario):
    """Before Production, whose Heat would take this one's messages."""

    @base.extra
    def test_a_stopping_engine_keeps_its_work_and_a_killed_one_loses_it(self):
        self.use_own_heat(production=True)  # a heartbeat every minute
        stack = self.start(t.attached() | {'pause': t.pause(create=75)})
        wait_for(lambda: self.me.calls(tenant.ATTACH), 'the attach')
        # Without the files of the exit locks, as in a new container.
        for lock in self.heat.service.home.glob('heat-fixes-engine-*'):
            lock.unlink()
        os.kill(self.heat.engine.pid, signal.SIGTERM)
        stopping = self.heat.add_engine(plugin=True)
        time.sleep(30)
        self.assertEqual([], stack.events('Resumed'))

        self.cloud.supervisor.kill(stopping)
        self.heat.restart()
        back_at = time.monotonic()
        # The usual heartbeat would take over 200 seconds.
        wait_for(lambda: stack.events('Resumed'), 'the resume', 90, every=1)
        say(f'resumed after {time.monotonic() - back_at:.0f} s')
        self.completes(stack)
        self.assertEqual([], audit.problems(self.me, stack))
        self.deletes_cleanly(stack)


@base.alone
class Production(guests.WaitingGuest, base.Scenario):
    def setUp(self):
        super().setUp()
        self.heat = self.cloud.heat(
            base.QUICK_HEARTBEAT, plugin=base.with_plugin(), production=True
        )

    def test_a_nested_delete_completes_after_its_token_expires(self):
        files = {'inner.yaml': t.template(t.attached())}
        resources = {
            'group': t.group(2, 'inner.yaml'),
            'pause': t.pause(['group'], delete=base.TOKEN_SECONDS),
        }
        stack, since = self.create(resources, files=files), time.monotonic()
        expiring = self.me.log_in(seconds=base.TOKEN_SECONDS)
        self.deletes_cleanly(stack, api=expiring)
        self.assertEqual([202, 202], self.me.detaches())
        # Heat's own test of the trust, and one login for each worker.
        logins = self.me.calls('keystone POST /v3/auth/tokens', since)
        self.assertLessEqual(len(logins), 3)

    def test_the_stacks_of_a_killed_worker_are_each_resumed_once(self):
        stacks = [self.start({'p': t.pause(create=30)}) for _ in range(6)]
        for stack in stacks:
            wait_for(lambda s=stack: s.events('state changed'), 'the start')
        os.kill(self.heat.workers()[0], signal.SIGKILL)
        resumes = [len(self.completes(s).events('Resumed')) for s in stacks]
        self.assertEqual({0, 1}, set(resumes))

    def test_a_stack_that_awaits_its_guest_survives_a_sigterm(self):
        self.survives(lambda: self.heat.signal_engine(signal.SIGTERM))

    @base.extra
    def test_a_stack_that_awaits_its_guest_survives_a_sighup(self):
        self.survives(lambda: self.heat.signal_engine(signal.SIGHUP))

    def test_an_attach_of_a_large_request_survives_a_database_outage(self):
        metadata = {f'key{n}': '数' * 250 for n in range(45)}
        resources = {
            'server': t.server(),
            'volume': t.volume(metadata=metadata),
        }
        stack = self.create(resources)
        self.me.steer(stack['server'], attach_seconds=15)
        stack.update(t.attached() | resources, disable_rollback=False)
        wait_for(lambda: self.me.calls(tenant.ATTACH), 'the attach')
        self.cloud.mariadb.stop()
        time.sleep(20)
        self.cloud.mariadb.start()
        self.ends(stack, 'UPDATE_COMPLETE')
        self.assertEqual([], audit.problems(self.me, stack))

    @base.extra
    def test_a_broker_outage_fails_nothing(self):
        stacks = [self.start({'p': t.pause(create=70)}) for _ in range(4)]
        for stack in stacks:
            wait_for(lambda s=stack: s.events('state changed'), 'the start')
        self.cloud.rabbitmq.kill()
        time.sleep(40)
        self.cloud.rabbitmq.start()
        time.sleep(30)
        for stack in stacks:
            self.completes(stack)


@base.alone
class PausedWorker(base.Scenario):
    def survives_a_pause(self, interval, seconds):
        self.use_own_heat(
            {'DEFAULT.periodic_interval': interval}, production=True
        )
        resources = {
            'net': t.resource('OS::Neutron::Net'),
            'p': t.pause(['net'], create=20),
            'volume': t.volume(depends_on=['p']),
        }
        stacks = [
            self.start(resources, disable_rollback=False) for _ in range(6)
        ]
        for stack in stacks:
            wait_for(lambda s=stack: s['net'], 'the network')
        self.heat.pause(seconds)
        endings = [s.wait(until=('CREATE', 'ROLLBACK')) for s in stacks]
        self.assertEqual(['CREATE_COMPLETE'] * 6, endings)
        self.leaves({'networks': 6, 'volumes': 6, 'trusts': 6})

    def test_a_worker_paused_until_taken_for_dead_makes_no_duplicate(self):
        self.survives_a_pause(interval=3, seconds=70)
