"""A name lookup that got no answer never decides anything."""

import uuid
from unittest import mock

from heat.engine import translation
from keystoneauth1 import exceptions

from heat_fixes import action_context, errors
from heat_fixes.action_context import ActionContext
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case
from tests.unit.cases import EngineCase

FAULT = proxy.own_error(500, 'it is out of order')
MORE = {'more': t.nothing()}


class NameLookupsInADelete(EngineCase):
    def look_up(self, value, error, deleting=True):
        self.action, self.without_retries = (
            ActionContext(deleting=deleting),
            [],
        )

        def find(name):
            self.without_retries.append(
                action_context.current().retries_exhausted
            )
            if isinstance(error, Exception):
                raise error
            return error(name)

        with action_context.entered(self.action):
            return translation.resolve_and_find(
                value, mock.Mock(find=find), 'find', None, True
            )

    def test_names_that_are_found_are_returned_with_no_assumption(self):
        self.assertEqual(['A', 'B'], self.look_up(['a', 'b'], str.upper))
        self.assertEqual([], self.action.assumptions)

    def test_an_unanswered_lookup_is_raised_only_in_a_delete(self):
        for error in (
            errors.TokenExpired('expired'),
            exceptions.ConnectFailure(),
            exceptions.AuthorizationFailure(),
        ):
            self.assertRaises(type(error), self.look_up, 'a', error)
            self.assertEqual('a', self.look_up('a', error, deleting=False))

    def test_any_error_is_raised_after_a_request_was_given_up(self):
        def give_up(name):
            action_context.current().unanswered += 1
            raise KeyError(name)

        self.assertRaises(KeyError, self.look_up, 'a', give_up)

    def test_a_name_that_has_gone_is_recorded_as_an_assumption(self):
        self.assertEqual('a', self.look_up('a', exceptions.NotFound()))
        (assumed,) = self.action.assumptions
        self.assertIn('nothing is named "a"', assumed.why)
        self.assertEqual([False], self.without_retries)

    def test_the_lookup_of_an_id_is_not_retried_and_assumes_nothing(self):
        key = str(uuid.uuid4())
        self.assertEqual(key, self.look_up(key, exceptions.ConnectFailure()))
        self.assertEqual(
            ([True], []), (self.without_retries, self.action.assumptions)
        )


class LookupOutagesInAnUpdate(case.StackCase):
    def keeps(self, resources, pattern, seconds, new=None):
        stack = self.create(resources)
        before = {name: stack[name] for name in resources}
        outage = proxy.Lasting(FAULT, seconds)

        def once_accepted(call):
            return outage(call) if self.clock.running else None

        self.fault(pattern, once_accepted, case.ALWAYS)
        stack.update(new or resources | MORE).wait()
        self.clock.sleep(seconds)
        self.completes(stack.update(new or resources | MORE))
        self.assertEqual(before, {name: stack[name] for name in resources})
        self.assertEqual([], self.cloud.nova.rebuilt)
        self.assertEqual([], self.me.calls(r'\w+ DELETE'))

    def test_an_unanswered_image_lookup_does_not_rebuild_the_server(self):
        self.keeps({'server': t.server()}, 'glance GET /v2/images', 68)

    def test_an_unanswered_flavor_lookup_does_not_replace_the_server(self):
        server = t.server(flavor_update_policy='REPLACE')
        self.keeps({'server': server}, 'nova GET .*/flavors', 68)

    def test_an_unanswered_network_lookup_does_not_replace_the_port(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        self.keeps({'port': port}, 'neutron GET /v2.0/networks', 68)

    def test_an_outage_that_outlasts_every_lookup_replaces_nothing(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        self.keeps({'port': port}, 'neutron GET /v2.0/networks', 500)

    def test_a_port_whose_name_changes_in_an_outage_is_not_replaced(self):
        def port(name):
            made = t.resource('OS::Neutron::Port', network='shared', name=name)
            return {'port': made}

        self.keeps(port('a'), 'neutron GET /v2.0/networks', 68, port('b'))

    def test_nothing_is_rebuilt_even_with_the_kept_values_guard_off(self):
        self.restart(disabled_guards='kept_values')
        self.keeps({'server': t.server()}, 'glance GET /v2/images', 68)

    def test_nothing_is_replaced_even_with_observe_on_update(self):
        self.configure(None, observe_on_update=True)
        ip = t.resource('OS::Neutron::FloatingIP', floating_network='public')
        self.keeps({'ip': ip}, 'neutron GET /v2.0/networks', 68)

    def test_an_outage_that_validation_also_meets_rebuilds_nothing(self):
        stack = self.create({'server': t.server()})
        self.outage('glance GET /v2/images', FAULT, 68)
        stack.update({'server': t.server()} | MORE).wait()
        self.assertEqual([], self.cloud.nova.rebuilt)

    def test_an_old_image_name_that_has_gone_does_rebuild_the_server(self):
        stack = self.create({'server': t.server()})
        (image,) = self.cloud.glance.find('image')
        image['name'] = 'new'
        self.completes(stack.update({'server': t.server(image='new')}))
        self.assertEqual([stack['server']], self.cloud.nova.rebuilt)


class LookupOutagesInALegacyUpdate(LookupOutagesInAnUpdate):
    convergence = False
