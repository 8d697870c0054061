"""The backend, and what it changes in Heat's client plugins."""

import novaclient
from cinderclient import exceptions as cinder_exceptions
from heat.engine import clients
from heat.engine.clients.os import cinder as heat_cinder
from heat.engine.clients.os import nova as heat_nova
from heat.tests import utils
from keystoneauth1 import exceptions
from novaclient import exceptions as nova_exceptions
from oslo_config import cfg

from heat_fixes import action_context
from heat_fixes.action_context import ActionContext
from heat_fixes.clients import backend, cinder, nova
from heat_fixes.clients.http import session
from tests.unit import test_engine


class Backend(test_engine.EngineCase):
    def test_plugins_are_converted_once(self):
        context = utils.dummy_context()
        for name, ours in (
            ('nova', nova.NovaClientPlugin),
            ('cinder', cinder.CinderClientPlugin),
        ):
            for _ in range(2):
                self.assertIs(ours, type(context.clients.client_plugin(name)))

    def test_a_sites_plugin_keeps_its_own_behaviour(self):
        context = utils.dummy_context()
        site = type('Site', (heat_nova.NovaClientPlugin,), {'own': 'kept'})
        self.patchobject(
            clients.OpenStackClients,
            'client_plugin',
            return_value=site(context),
        )
        plugin = context.clients.client_plugin('nova')
        self.assertIsInstance(plugin, nova.NovaClientPlugin)
        self.assertEqual('kept', plugin.own)

    def test_a_foreign_session_is_left_alone_with_one_warning(self):
        backend._warn_once.cache_clear()
        context = utils.dummy_context()
        context._keystone_session = foreign = object()
        for _ in range(2):
            backend.Clients(context)
        self.assertIs(foreign, context._keystone_session)
        self.assertEqual(1, self.LOG.output.count(session.NOT_ADOPTED))


class Microversions(test_engine.EngineCase):
    def ask(self, name, answer):
        stock = {
            'nova': heat_nova.NovaClientPlugin,
            'cinder': heat_cinder.CinderClientPlugin,
        }[name]
        if not hasattr(stock, 'get_max_microversion'):
            self.skipTest('this Heat does not ask')
        self.patchobject(stock, 'get_max_microversion', side_effect=answer)
        self.context, self.scope = utils.dummy_context(), ActionContext()
        self.scope.assume('earlier', 'why')
        self.plugin = self.context.clients.client_plugin(name)
        with action_context.entered(self.scope):
            return self.plugin.get_max_microversion()

    def assuming(self, error):
        def answer():
            action_context.current().assume('/', 'unreadable')
            raise error

        return answer

    def falls_back(self, name, error, version):
        self.assertEqual(version, self.ask(name, self.assuming(error)))
        self.assertEqual(version, self.plugin.max_microversion)
        self.assertEqual([('earlier', 'why')], self.scope.assumptions)

    def test_nova_without_its_document(self):
        self.falls_back('nova', nova_exceptions.NotFound(404), '2.20')

    def test_cinder_without_its_document(self):
        self.falls_back('cinder', cinder_exceptions.NotFound(404), '3.0')

    def test_a_real_404_or_another_error_is_raised(self):
        real = nova_exceptions.NotFound(404)
        self.assertRaises(type(real), self.ask, 'nova', real)
        other = self.assuming(exceptions.ConnectFailure())
        self.assertRaises(exceptions.ConnectFailure, self.ask, 'nova', other)

    def test_no_newer_than_novaclient_knows(self):
        newest = novaclient.API_MAX_VERSION.get_string()
        self.assertEqual('2.60', self.ask('nova', ['2.60']))
        self.assertEqual(newest, self.ask('nova', ['2.999']))

    def test_unless_the_operator_says_so(self):
        cfg.CONF.set_override('max_nova_api_microversion', '2.999')
        self.assertEqual('2.999', self.ask('nova', ['2.999']))
