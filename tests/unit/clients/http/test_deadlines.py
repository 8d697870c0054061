"""Dropped and slow connections, against a peer on the loopback address."""

import contextlib
import socket
import threading
from unittest import mock

import testtools
from keystoneauth1 import session as keystoneauth

from heat_fixes import action_context, errors
from heat_fixes.clients.http import session

# What the session raises for a POST that may have arrived, and for one that
# cannot have.
LOST, NOT_DELIVERED = errors.OutcomeUnknown, errors.ServiceUnreachable


class FaultsOnARealSocket(testtools.TestCase):
    """What the libraries beneath really raise, against a loopback peer."""

    def error(
        self, peer, url='http://{}/v2/a', proxied=False, service='compute'
    ):
        listener = socket.create_server(('127.0.0.1', 0))
        self.addCleanup(listener.close)
        address = '{}:{}'.format(*listener.getsockname())

        def serve():
            with listener.accept()[0] as line, contextlib.suppress(OSError):
                line.recv(9999)
                peer(line)

        threading.Thread(target=serve, daemon=True).start()
        made = keystoneauth.Session()
        session.Session.install(
            mock.Mock(spec=[], _keystone_session=made, project_id='p')
        )
        made.session.trust_env = False
        made.session.proxies = {'http': f'http://{address}'} if proxied else {}
        with action_context.without_retries():
            raised = self.assertRaises(
                (LOST, NOT_DELIVERED),
                made.post,
                url.format(address),
                endpoint_filter={'service_type': service},
                authenticated=False,
                timeout=0.5,
            )
        return LOST if isinstance(raised, LOST) else NOT_DELIVERED

    def test_a_connection_dropped_after_the_request_is_a_lost_reply(self):
        for proxied in (False, True):
            error = self.error(lambda line: None, proxied=proxied)
            self.assertEqual(LOST, error)

    def test_an_unfinished_tls_handshake_counts_as_not_delivered(self):
        for peer in (lambda line: None, lambda line: line.recv(1)):
            error = self.error(peer, 'https://{}/v2/a')
            self.assertEqual(NOT_DELIVERED, error)

    def test_a_tls_alert_counts_as_not_delivered_whatever_the_url(self):
        def internal_error(line):
            line.sendall(bytes.fromhex('15030300020250'))

        error = self.error(internal_error, 'https://{}/v1/certificates')
        self.assertEqual(NOT_DELIVERED, error)

    def dripping(self, start, byte):
        """A peer that begins a reply, and then sends one byte at a time."""

        def drip(line):
            line.sendall(b'HTTP/1.1 200 OK\r\n' + start)
            while not threading.Event().wait(0.05):
                line.sendall(byte)

        return drip

    def test_a_body_that_arrives_too_slowly_is_a_lost_reply(self):
        drip = self.dripping(b'Content-Length: 9999\r\n\r\n', b' ')
        self.assertEqual(LOST, self.error(drip))
        page = self.error(drip, service='object-store')
        self.assertEqual(LOST, page)

    def test_headers_that_arrive_too_slowly_are_a_lost_reply(self):
        drip = self.dripping(b'X-Slow: ', b'a')
        self.assertEqual(LOST, self.error(drip))
