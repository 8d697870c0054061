"""Which microversion Nova's and Cinder's clients use."""

import novaclient
from cinderclient import exceptions as cinder_exceptions
from heat.engine.clients.os import cinder as heat_cinder
from heat.engine.clients.os import nova as heat_nova
from heat.tests import utils
from keystoneauth1 import exceptions
from novaclient import exceptions as nova_exceptions
from oslo_config import cfg

from heat_fixes import action_context
from heat_fixes.action_context import ActionContext
from tests.unit.cases import EngineCase


class MicroversionDiscovery(EngineCase):
    def ask(self, name, answer):
        stock = {
            'nova': heat_nova.NovaClientPlugin,
            'cinder': heat_cinder.CinderClientPlugin,
        }[name]
        if not hasattr(stock, 'get_max_microversion'):
            self.skipTest('this Heat does not ask')
        self.patchobject(stock, 'get_max_microversion', side_effect=answer)
        self.context, self.action = utils.dummy_context(), ActionContext()
        self.action.assume('earlier', 'why')
        self.client_plugin = self.context.clients.client_plugin(name)
        with action_context.entered(self.action):
            return self.client_plugin.get_max_microversion()

    def assuming(self, error):
        def answer():
            action_context.current().assume('/', 'unreadable')
            raise error

        return answer

    def falls_back(self, name, error, version):
        self.assertEqual(version, self.ask(name, self.assuming(error)))
        self.assertEqual(version, self.client_plugin.max_microversion)
        self.assertEqual([('earlier', 'why')], self.action.assumptions)

    def test_nova_falls_back_to_2_20_if_its_versions_are_unreadable(self):
        self.falls_back('nova', nova_exceptions.NotFound(404), '2.20')

    def test_cinder_falls_back_to_3_0_if_its_versions_are_unreadable(self):
        self.falls_back('cinder', cinder_exceptions.NotFound(404), '3.0')

    def test_a_real_404_or_another_error_in_discovery_is_raised(self):
        real = nova_exceptions.NotFound(404)
        self.assertRaises(type(real), self.ask, 'nova', real)
        other = self.assuming(exceptions.ConnectFailure())
        self.assertRaises(exceptions.ConnectFailure, self.ask, 'nova', other)

    def test_novas_version_is_capped_at_the_newest_novaclient_knows(self):
        newest = novaclient.API_MAX_VERSION.get_string()
        self.assertEqual('2.60', self.ask('nova', ['2.60']))
        self.assertEqual(newest, self.ask('nova', ['2.999']))

    def test_an_operators_max_nova_microversion_lifts_the_cap(self):
        cfg.CONF.set_override('max_nova_api_microversion', '2.999')
        self.assertEqual('2.999', self.ask('nova', ['2.999']))
