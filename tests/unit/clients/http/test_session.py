"""The session's cache of versions, and services that have left the catalog."""

from unittest import mock

from keystoneauth1 import exceptions, token_endpoint
from keystoneauth1 import session as keystoneauth

from heat_fixes import action_context, errors
from heat_fixes.clients.http import session
from tests.unit.clients.http.scripted import OK, Script, SessionCase


class CachedVersionDocuments(SessionCase):
    def test_a_version_document_is_cached_for_one_project_only(self):
        document = 200, {'version': {'id': 'v2.1'}}
        for project, calls in (('p', 1), ('p', 0), ('q', 1)):
            reply = self.call('GET /', document, project=project)
            self.assertEqual(document[1], reply.json())
            self.assertEqual(calls, len(self.script.sent))

    def test_a_version_document_without_its_key_is_unreadable(self):
        self.assertRaises(errors.UnreadableReply, self.call, 'GET /', OK)

    def test_a_reply_that_is_no_version_document_is_not_cached(self):
        for _ in range(2):
            self.call('GET /', OK, service='network')
            self.assertEqual(1, len(self.script.sent))


class ServiceThatHasLeftTheCatalog(SessionCase):
    def setUp(self):
        super().setUp()
        self.configure(assume_gone_when_down='load-balancer')
        auth = token_endpoint.Token('http://127.0.0.1/v2', 'secret')
        auth.get_endpoint = mock.Mock(side_effect=exceptions.EndpointNotFound)
        self.session, self.script = keystoneauth.Session(auth), Script([OK])
        self.session.session.mount('http://', self.script)
        context = mock.Mock(
            spec=[], _keystone_session=self.session, project_id='p'
        )
        session.Session.install(context)

    def endpoint(self, service='load-balancer'):
        return self.session.get_endpoint(service_type=service)

    def test_a_delete_takes_its_objects_as_gone_and_sends_nothing(self):
        current = self.deleting()
        url = f'{self.endpoint()}/pools/1'
        self.assertRaises(exceptions.NotFound, self.session.delete, url)
        (assumed,) = current.assumptions
        self.assertIn('has left the catalog', assumed.why)
        self.assertEqual([], self.script.sent)

    def test_only_a_delete_of_a_listed_service_ignores_the_lost_endpoint(self):
        missing = exceptions.EndpointNotFound
        self.assertRaises(missing, self.endpoint)
        self.deleting()
        self.assertRaises(missing, self.endpoint, 'compute')
        url = self.endpoint()  # which a client may keep
        with action_context.assuming_nothing():
            self.assertRaises(missing, self.session.get, url)

    def test_keystones_404_for_a_token_is_not_taken_for_the_objects(self):
        self.session.auth.get_token = mock.Mock(
            side_effect=exceptions.NotFound
        )
        self.assertRaises(
            exceptions.AuthorizationFailure,
            self.session.get,
            'http://127.0.0.1/v2/a/1',
        )
