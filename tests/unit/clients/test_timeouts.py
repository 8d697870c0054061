"""Swift's and Zaqar's calls end, against a loopback peer that is silent."""

import socket
from unittest import mock

import requests
from heat.tests import common, utils
from oslo_config import cfg

from heat_fixes import opts
from tests import heat_case

_SEND = requests.adapters.HTTPAdapter.send


class ClientsWithTheirOwnConnections(common.HeatTestCase):
    def setUp(self):
        self.useFixture(heat_case.Plugin())
        super().setUp()
        self.patchobject(requests.adapters.HTTPAdapter, 'send', new=_SEND)
        self.patchobject(
            requests.sessions, 'get_environ_proxies', return_value={}
        )
        cfg.CONF.set_override('request_timeout', 1, opts.GROUP)
        listener = socket.create_server(('127.0.0.1', 0))
        self.addCleanup(listener.close)
        self.url = 'http://{}:{}'.format(*listener.getsockname())
        self.context = utils.dummy_context()

    def test_a_call_to_a_silent_swift_times_out(self):
        swift = self.context.clients.client('swift')
        swift.url, swift.token, swift.retries = f'{self.url}/v1/a', 'any', 0
        self.assertRaises(requests.ReadTimeout, swift.head_account)

    def test_a_call_to_a_silent_zaqar_times_out(self):
        plugin = self.context.clients.client_plugin('zaqar')
        plugin.url_for = mock.Mock(return_value=self.url)
        zaqar = plugin.create_from_signed_url('p', ['/'], 'e', ['GET'], 's')
        self.assertRaises(requests.ReadTimeout, zaqar.queues)
