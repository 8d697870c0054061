"""The volume state machines, on the model."""

import contextlib
import logging
import types
import unittest
from unittest import mock

import hypothesis
from heat.common import exception
from hypothesis import stateful
from hypothesis import strategies as st

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import attach, delete, detach
from tests import contract
from tests.model import VOLUME, Model

SERVERS = st.sampled_from('ab')
FAULTS = st.sampled_from(['lost request', 'lost reply', 'conflict', 'invalid'])


class ModelKeepsTheContract(contract.Volumes, unittest.TestCase):
    server, volume = 'a', VOLUME

    def setUp(self):
        self.api = Model()
        self.finish = self.api.finish

    def refuse_one_detach(self):
        self.api.guest_refusals = 1

    def lock(self):
        self.api.servers['a'] = volumes.Server('active', locked=True)


class AnyOrderOfEvents(stateful.RuleBasedStateMachine):
    """Two servers' resources, with faults and restarts at any step."""

    cloud = None

    @stateful.initialize(multiattach=st.booleans(), attached=st.sets(SERVERS))
    def begin(self, multiattach, attached):
        self.cloud = Model(multiattach)
        self.machines = {}
        self.claims = {}
        for server in sorted(attached):
            self.cloud.attach(server, VOLUME, None)
            self.cloud.finish()
        self.claims = dict.fromkeys(self.cloud.in_nova, True)

    @stateful.rule(server=SERVERS)
    def start_attach(self, server):
        def claim(ours):
            self.claims[server] = ours

        if server not in self.machines and server not in self.cloud.in_nova:
            self.machines[server] = attach.Attach(
                self.cloud, server, VOLUME, None, claim
            )
            self.poll(server)

    @stateful.rule(server=SERVERS)
    def start_or_restart_detach(self, server):
        """A new machine remembers nothing, as after an engine's restart."""
        self.machines[server] = detach.Detach(self.cloud, server, VOLUME)
        self.poll(server)

    @stateful.rule(server=SERVERS)
    def poll(self, server):
        machine = self.machines.pop(server, None)
        with contextlib.suppress(errors.Blocked):
            if machine and not machine.poll():
                self.machines[server] = machine
            elif isinstance(machine, detach.Detach):
                assert server not in self.cloud.in_nova
                assert server not in self.cloud.in_cinder
            elif machine:
                assert server in self.cloud.in_nova
                assert self.cloud.in_cinder[server] == 'attached'

    @stateful.rule(seconds=st.sampled_from([1, 11]), work=st.integers(0, 2))
    def time_passes(self, seconds, work):
        self.cloud.clock += seconds
        for _ in range(work):
            self.cloud.advance()
        for server in list(self.machines):
            self.poll(server)

    @stateful.rule(fault=FAULTS)
    def a_request_goes_wrong(self, fault):
        self.cloud.faults.append(fault)

    @stateful.rule(server=SERVERS)
    def an_idle_server_is_deleted(self, server):
        busy = {subject[1] for subject, _ in self.cloud.jobs.values()}
        if server not in busy and server not in self.machines:
            self.cloud.delete_server(server)

    @stateful.rule()
    def the_guest_refuses(self):
        self.cloud.guest_refusals += 1

    @stateful.rule(server=SERVERS, locked=st.booleans())
    def lock(self, server, locked):
        self.cloud.servers[server] = volumes.Server('active', locked=locked)

    @stateful.invariant()
    def two_detaches_are_never_in_flight(self):
        assert not any(self.cloud.detaches)

    @stateful.invariant()
    def no_attachment_is_unowned(self):
        assert all(self.claims[server] for server in self.cloud.in_nova)

    def teardown(self):
        """Every run ends."""
        if self.cloud:
            self.cloud.servers.clear()
            for _ in range(600):
                if self.machines:
                    self.time_passes(1, 1)
            assert not self.machines
            assert not any(self.cloud.detaches)


class Properties(unittest.TestCase):
    def test_any_order_of_events(self):
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)
        stateful.run_state_machine_as_test(
            hypothesis.seed(27)(AnyOrderOfEvents),
            settings=hypothesis.settings(
                max_examples=200,
                stateful_step_count=40,
                database=None,
                deadline=None,
                suppress_health_check=list(hypothesis.HealthCheck),
            ),
        )


class MachineCase(unittest.TestCase):
    def setUp(self):
        self.cloud = Model()

    def attached(self):
        self.cloud.attach('a', VOLUME, None)
        self.cloud.finish()

    def drive(self, machine, seconds=60):
        for _ in range(seconds):
            if machine.poll():
                return True
            self.cloud.clock += 1
            self.cloud.advance()
        return False

    def detach(self, **how):
        return self.drive(detach.Detach(self.cloud, 'a', VOLUME), **how)

    def attach(self, **how):
        return self.drive(attach.Attach(self.cloud, 'a', VOLUME, None), **how)

    def delete(self, *args, **how):
        machine = delete.VolumeDelete(self.cloud, VOLUME, *args)
        return self.drive(machine, **how)


class Detach(MachineCase):
    def test_nothing_is_sent_for_a_volume_that_is_going_or_gone(self):
        for self.cloud.status in (volumes.GONE, 'deleting', 'available'):
            self.assertTrue(self.detach())
        self.assertEqual([], self.cloud.detaches)

    def test_each_passing_fault_costs_one_real_detach(self):
        for fault in ('lost request', 'lost reply', 'conflict', 'invalid'):
            self.cloud = Model()
            self.attached()
            self.cloud.faults = [fault]
            self.assertTrue(self.detach())
            self.assertEqual([False], self.cloud.detaches, fault)

    def test_a_volume_in_error_fails_without_a_detach(self):
        self.attached()
        self.cloud.status = 'error'
        with self.assertRaisesRegex(
            exception.ResourceUnknownStatus, 'detachment failed.*error'
        ):
            self.detach()
        self.assertEqual([], self.cloud.detaches)

    def test_a_lasting_refusal_is_not_blamed_on_a_root_device(self):
        self.attached()
        self.cloud.faults = ['invalid'] * 99
        with self.assertRaisesRegex(errors.Blocked, r'see "open.*: invalid'):
            self.detach()

    def test_an_attach_in_progress_is_waited_for(self):
        self.cloud.attach('a', VOLUME, None)
        self.assertTrue(self.detach())
        self.assertEqual('available', self.cloud.status)

    def test_a_reservation_that_nova_has_forgotten_is_removed(self):
        self.cloud.in_cinder['a'] = self.cloud.status = 'reserved'
        self.assertTrue(self.detach())
        self.assertEqual('available', self.cloud.status)

    def test_a_task_state_is_waited_for_without_hammering_nova(self):
        self.attached()
        self.cloud.servers['a'] = volumes.Server('active', 'resize_prep')
        self.assertFalse(self.detach(seconds=600))
        self.assertLess(len(self.cloud.detaches), 25)

    def test_a_slow_service_is_asked_less_often(self):
        def slowly(volume_id):
            looks.append(self.cloud.clock)
            self.cloud.clock += 3
            return volumes.Volume('detaching', {'a': volumes.Attachment()})

        self.attached()
        looks, self.cloud.volume = [], slowly
        self.detach(seconds=21)
        self.assertEqual([1000, 1007, 1014, 1023, 1032], looks)

    def test_a_server_that_is_in_error_for_a_moment(self):
        self.attached()
        self.cloud.servers['a'] = volumes.Server('error')
        machine = detach.Detach(self.cloud, 'a', VOLUME)
        self.assertFalse(self.drive(machine, 15))
        self.cloud.servers.clear()
        self.assertTrue(self.drive(machine))

    def test_a_detach_hidden_by_another_servers_delete(self):
        self.cloud = Model(multiattach=True)
        for server in 'ab':
            self.cloud.attach(server, VOLUME, None)
            self.cloud.finish()
        self.cloud.detach('a', VOLUME)
        self.cloud.delete_server('b')
        self.assertTrue(self.detach())
        self.assertEqual([False], self.cloud.detaches)

    def test_nova_gives_up_without_a_rollback(self):
        self.attached()
        machine = detach.Detach(self.cloud, 'a', VOLUME)
        machine.poll()
        self.cloud.results[self.cloud.jobs.popitem()[0]] = 'Error'
        with self.assertRaisesRegex(errors.Blocked, 'left the volume detach'):
            self.drive(machine)

    def test_lost_requests_are_resent_ever_more_rarely(self):
        self.attached()
        self.cloud.faults = ['lost request'] * 999
        self.assertFalse(self.detach(seconds=600))
        self.assertEqual(6, 999 - len(self.cloud.faults))

    def test_an_old_lost_reply_does_not_count_against_a_new_one(self):
        self.attached()
        self.cloud.faults = ['lost request', *['conflict'] * 40, 'lost reply']
        self.assertTrue(self.detach(seconds=600))

    def orphan(self, state):
        self.attached()
        self.cloud.in_nova.clear()
        self.cloud.servers['a'] = volumes.Server(state)

    def test_an_orphan_stays_unless_nova_proves_the_server_gone(self):
        for state in (volumes.GONE, volumes.UNREADABLE):
            self.cloud = Model()
            self.orphan(state)
            self.assertRaisesRegex(errors.Blocked, 'not visible', self.detach)
            self.assertEqual({'a': 'attached'}, self.cloud.in_cinder)

    def test_the_orphan_of_a_deleted_server_is_removed(self):
        self.orphan(volumes.GONE)
        self.cloud.deleted.add('a')
        self.assertTrue(self.detach())
        self.assertEqual({}, self.cloud.in_cinder)


class Attach(MachineCase):
    def test_waits_while_another_server_detaches(self):
        self.cloud.attach('b', VOLUME, None)
        self.cloud.finish()
        self.cloud.detach('b', VOLUME)
        self.assertTrue(self.attach())
        self.assertEqual({'a': 'attached'}, self.cloud.in_cinder)

    def test_reserved_for_another_server(self):
        self.cloud.in_cinder['b'] = self.cloud.status = 'reserved'
        with self.assertRaisesRegex(errors.Blocked, 'held by server b'):
            self.attach()

    def test_a_long_queue_in_nova_costs_few_inquiries(self):
        self.cloud = mock.Mock(wraps=self.cloud, clock=0)
        self.cloud.now = lambda: self.cloud.clock
        self.cloud.advance = lambda: None
        self.assertFalse(self.attach(seconds=60))
        self.assertEqual(1, self.cloud.server.call_count)
        self.assertEqual(1, self.cloud.reservations.call_count)

    def test_a_conflict_that_nothing_explains(self):
        self.cloud.faults = ['conflict'] * 99
        self.assertRaises(errors.Blocked, self.attach, seconds=130)

    def test_a_server_that_is_being_resized(self):
        self.cloud.servers['a'] = volumes.Server('active', 'resize_prep')
        machine = attach.Attach(self.cloud, 'a', VOLUME, None)
        self.assertFalse(self.drive(machine, 100))
        self.cloud.servers.clear()
        self.assertTrue(self.drive(machine))


class Delete(MachineCase):
    def test_in_use_names_the_server_and_sends_nothing(self):
        self.attached()
        with self.assertRaisesRegex(errors.Blocked, 'Volume in use.*server a'):
            self.delete()
        self.assertEqual('in-use', self.cloud.status)

    def test_left_detaching_by_a_deleted_server(self):
        self.cloud.in_cinder['a'], self.cloud.status = 'attached', 'detaching'
        self.assertFalse(self.delete())
        self.cloud.servers['a'] = volumes.Server(volumes.GONE)
        self.assertRaisesRegex(errors.Blocked, 'has gone', self.delete)

    def test_a_failed_backup_keeps_the_volume(self):
        def back_up():
            raise exception.Error('Unknown status error')

        self.assertRaises(exception.Error, self.delete, None, back_up)
        self.assertEqual('available', self.cloud.status)

    def test_the_delete_waits_for_the_backup(self):
        self.assertFalse(self.delete(None, lambda: False))
        self.assertEqual('available', self.cloud.status)
        self.assertTrue(self.delete(None, lambda: True))

    def test_a_missing_volume_needs_no_backup(self):
        self.cloud.status = volumes.GONE
        self.assertTrue(self.delete(None, self.fail))

    def test_snapshots_that_are_being_deleted_are_waited_for(self):
        going = types.SimpleNamespace(id='s', status='deleting')
        self.cloud.shown_snapshots = [going]
        machine = delete.VolumeDelete(self.cloud, VOLUME)
        self.assertFalse(self.drive(machine, 100))
        self.cloud.shown_snapshots = []
        self.assertTrue(self.drive(machine))
