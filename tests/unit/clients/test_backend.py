"""The client backend converts Heat's client plugins and its session."""

from heat.engine import clients
from heat.engine.clients.os import nova as heat_nova
from heat.tests import utils

from heat_fixes.clients import backend, cinder, nova
from heat_fixes.clients.http import session
from tests.unit.cases import EngineCase


class ClientBackend(EngineCase):
    def test_nova_and_cinder_plugins_are_converted_only_once(self):
        context = utils.dummy_context()
        for name, ours in (
            ('nova', nova.NovaClientPlugin),
            ('cinder', cinder.CinderClientPlugin),
        ):
            for _ in range(2):
                self.assertIs(ours, type(context.clients.client_plugin(name)))

    def test_a_sites_own_client_plugin_keeps_its_behaviour(self):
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
        context = utils.dummy_context()
        context._keystone_session = foreign = object()
        for _ in range(2):
            backend.Clients(context)
        self.assertIs(foreign, context._keystone_session)
        self.assertEqual(1, self.LOG.output.count(session.NOT_INSTALLED))
