"""A name lookup that got no answer never decides that a value has changed."""

from heat_fixes.engine.updates import kept_values
from tests.cloud import proxy
from tests.cloud import templates as t
from tests.fake import case

FAULT = proxy.own_error(500, 'it is out of order')
MORE = {'more': t.nothing()}


class Outages(case.StackCase):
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

    def test_a_servers_image(self):
        self.keeps({'server': t.server()}, 'glance GET /v2/images', 68)

    def test_a_servers_flavor(self):
        server = t.server(flavor_update_policy='REPLACE')
        self.keeps({'server': server}, 'nova GET .*/flavors', 68)

    def test_a_ports_network(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        self.keeps({'port': port}, 'neutron GET /v2.0/networks', 68)

    def test_one_that_outlasts_every_lookup(self):
        port = t.resource('OS::Neutron::Port', network='shared')
        self.keeps({'port': port}, 'neutron GET /v2.0/networks', 500)

    def test_an_update_that_changes_another_property(self):
        def port(name):
            made = t.resource('OS::Neutron::Port', network='shared', name=name)
            return {'port': made}

        self.keeps(port('a'), 'neutron GET /v2.0/networks', 68, port('b'))

    def test_with_the_kept_values_guard_off(self):
        self.patchobject(kept_values, '_resolves_to', return_value=False)
        self.keeps({'server': t.server()}, 'glance GET /v2/images', 68)

    def test_with_observe_on_update(self):
        self.configure(None, observe_on_update=True)
        ip = t.resource('OS::Neutron::FloatingIP', floating_network='public')
        self.keeps({'ip': ip}, 'neutron GET /v2.0/networks', 68)

    def test_one_that_validation_has_met_too(self):
        stack = self.create({'server': t.server()})
        self.outage('glance GET /v2/images', FAULT, 68)
        stack.update({'server': t.server()} | MORE).wait()
        self.assertEqual([], self.cloud.nova.rebuilt)

    def test_an_old_name_that_has_gone_is_an_answer(self):
        stack = self.create({'server': t.server()})
        (image,) = self.cloud.glance.find('image')
        image['name'] = 'new'
        self.completes(stack.update({'server': t.server(image='new')}))
        self.assertEqual([stack['server']], self.cloud.nova.rebuilt)


class LegacyOutages(Outages):
    convergence = False
