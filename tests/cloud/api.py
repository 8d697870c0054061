"""A small REST client that goes to the services directly, not by the proxy."""

import requests

PASSWORD = 'rig'


class ApiError(AssertionError):
    def __init__(self, reply):
        request = reply.request
        super().__init__(
            f'{request.method} {request.url}: {reply.status_code} {reply.text}'
        )
        self.status = reply.status_code


class Api:
    """One token. Calls read ``api.get('nova', '/servers')``."""

    def __init__(self, urls, auth, seconds=None):
        self.urls = urls
        self.token = self.project = ''
        reply = self.send(
            'POST',
            'keystone',
            '/auth/tokens',
            {'auth': auth},
            {'X-Token-Seconds': str(seconds or '')},
        )
        self.token = reply.headers['X-Subject-Token']
        self.info = reply.json()['token']
        self.project = self.info['project']['id']
        self.user = self.info['user']['id']

    @classmethod
    def log_in(cls, urls, user, project, seconds=None):
        domain = {'id': 'default'}
        who = {'name': user, 'domain': domain, 'password': PASSWORD}
        auth = {
            'identity': {'methods': ['password'], 'password': {'user': who}},
            'scope': {'project': {'name': project, 'domain': domain}},
        }
        return cls(urls, auth, seconds)

    def send(self, method, service, path, body=None, headers=()):
        base = self.urls.get(service, service) % {'project_id': self.project}
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(
                method,
                base + path,
                headers={
                    'Accept': 'application/json',
                    'OpenStack-API-Version': {
                        'nova': 'compute 2.96',
                        'cinder': 'volume 3.70',
                    }.get(service),
                    'X-Auth-Token': self.token or None,
                    **dict(headers),
                },
                timeout=180,
                **{'data' if isinstance(body, bytes) else 'json': body},
            )
        if not reply.ok:
            raise ApiError(reply)
        return reply

    def get(self, service, path):
        """Return what the reply wraps, or None for a 404."""
        try:
            return _unwrap(self.send('GET', service, path))
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def post(self, service, path, /, **body):
        return _unwrap(self.send('POST', service, path, body))

    def put(self, service, path, /, **body):
        return _unwrap(self.send('PUT', service, path, body or None))

    def delete(self, service, path):
        return self.send('DELETE', service, path)


def _unwrap(reply):
    body = reply.json() if reply.content[:1] == b'{' else {}
    values = [v for key, v in body.items() if not key.endswith('links')]
    return values[0] if len(values) == 1 else body
