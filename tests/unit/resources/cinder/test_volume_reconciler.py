"""Attaches and detaches stay safe under any order of events."""

import contextlib
import logging
import unittest

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st

from heat_fixes import errors
from heat_fixes.clients import volumes
from heat_fixes.resources.cinder import attach, detach
from tests.model import VOLUME, Model

SERVERS = st.sampled_from('ab')
FAULTS = st.sampled_from(['lost request', 'lost reply', 'conflict', 'invalid'])


class AnyOrderOfEvents(stateful.RuleBasedStateMachine):
    """Two servers' resources, with faults and restarts at any step."""

    cloud = None

    @stateful.initialize(multiattach=st.booleans(), attached=st.sets(SERVERS))
    def begin(self, multiattach, attached):
        self.cloud = Model(multiattach)
        self.reconcilers = {}
        self.claims = {}
        for server in sorted(attached):
            self.cloud.attach(server, VOLUME, None)
            self.cloud.finish()
        self.claims = dict.fromkeys(self.cloud.in_nova, True)

    @stateful.rule(server=SERVERS)
    def start_attach(self, server):
        def claim(ours):
            self.claims[server] = ours

        if server not in self.reconcilers and server not in self.cloud.in_nova:
            self.reconcilers[server] = attach.Attach(
                self.cloud, server, VOLUME, None, claim
            )
            self.poll(server)

    @stateful.rule(server=SERVERS)
    def start_or_restart_detach(self, server):
        """A new reconciler remembers nothing, as after an engine's restart."""
        self.reconcilers[server] = detach.Detach(self.cloud, server, VOLUME)
        self.poll(server)

    @stateful.rule(server=SERVERS)
    def poll(self, server):
        reconciler = self.reconcilers.pop(server, None)
        with contextlib.suppress(errors.Blocked):
            if reconciler and not reconciler.poll():
                self.reconcilers[server] = reconciler
            elif isinstance(reconciler, detach.Detach):
                assert server not in self.cloud.in_nova
                assert server not in self.cloud.in_cinder
            elif reconciler:
                assert server in self.cloud.in_nova
                assert self.cloud.in_cinder[server] == 'attached'

    @stateful.rule(seconds=st.sampled_from([1, 11]), work=st.integers(0, 2))
    def time_passes(self, seconds, work):
        self.cloud.clock += seconds
        for _ in range(work):
            self.cloud.advance()
        for server in list(self.reconcilers):
            self.poll(server)

    @stateful.rule(fault=FAULTS)
    def a_request_goes_wrong(self, fault):
        self.cloud.faults.append(fault)

    @stateful.rule(server=SERVERS)
    def an_idle_server_is_deleted(self, server):
        busy = {subject[1] for subject, _ in self.cloud.jobs.values()}
        if server not in busy and server not in self.reconcilers:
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
                if self.reconcilers:
                    self.time_passes(1, 1)
            assert not self.reconcilers
            assert not any(self.cloud.detaches)


class AttachesAndDetachesInAnyOrder(unittest.TestCase):
    def test_every_run_ends_with_no_second_detach_or_unowned_attachment(self):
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
