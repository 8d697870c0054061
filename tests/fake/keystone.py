"""Keystone: tokens, trusts, projects and users. Any password is right."""

import uuid

from tests.fake.service import Refusal, Service, fill, route, timestamp


class Keystone(Service):
    prefix = '(/v3)?(/OS-TRUST)?'
    kinds = {
        f'{kind}s': kind
        for kind in ('credential', 'project', 'role', 'trust', 'user')
    }

    def __init__(self, cloud):
        super().__init__(cloud)
        self.tokens = {}
        for name in ('admin', 'member', 'heat_stack_user'):
            self.add('role', id=name, name=name)
        self.add('project', name='admin', domain_id='default')
        for name in ('admin', 'service', 'heat_admin'):
            self.add('user', name=name, domain_id='default', roles=['admin'])

    def error(self, status, message):
        return {'error': {'code': status, 'message': message, 'title': ''}}

    def authenticate(self, request):
        if request.method == 'POST' and request.path.endswith('/auth/tokens'):
            return
        token = self.tokens.get(request.headers.get('X-Auth-Token'))
        if token and (trust := token.get('OS-TRUST:trust')):
            user = self._named('user', token['user'])
            if not (user['roles'] and self.find('trust', id=trust['id'])):
                token = None
        if token and token['expires_at'] > timestamp():
            request.project = token.get('project', {}).get('id')
            request.user = token['user']['id']
            request.admin = any(r['id'] == 'admin' for r in token['roles'])
            if (
                'application_credential' in token
                and 'OS-TRUST' in request.path
            ):
                raise Refusal(403, 'Delegated tokens cannot manage trusts.')
        elif request.path.strip('/') not in ('', 'v3'):
            raise Refusal(401, 'The request requires authentication.')

    def is_visible(self, request, item):
        return True

    @route('GET ')
    def version(self, request):
        link = {'rel': 'self', 'href': self.cloud.urls['keystone']}
        version = {'id': 'v3.14', 'status': 'stable', 'links': [link]}
        return 200, {'version': version}

    def _named(self, kind, given):
        key = 'id' if 'id' in given else 'name'
        for item in self.find(kind, **{key: given[key]}):
            return item
        raise Refusal(401, 'The request requires authentication.')

    @route('POST /auth/tokens')
    def log_in(self, request):
        auth = request.body['auth']
        user = self._named('user', auth['identity']['password']['user'])
        scope, roles = dict(auth.get('scope', {})), user['roles']
        if trust := scope.get('OS-TRUST:trust'):
            trust = self.get(request, 'trust', trust['id'])
            user = self._named('user', {'id': trust['trustor_user_id']})
            roles = [role.get('id') or role['name'] for role in trust['roles']]
            if not user['roles']:
                raise Refusal(403, 'Trustee has no delegated roles.')
            scope['project'] = {'id': trust['project_id']}
        domain = {'id': 'default', 'name': 'Default'}
        if 'project' in scope:
            project = self._named('project', scope['project'])
            scope['project'] = {**project, 'domain': domain}
        seconds = int(request.headers.get('X-Token-Seconds') or 3600)
        key = uuid.uuid4().hex
        self.tokens[key] = {
            **scope,
            'methods': ['password'],
            'user': {'id': user['id'], 'name': user['name'], 'domain': domain},
            'roles': [{'id': role, 'name': role} for role in roles],
            'audit_ids': [uuid.uuid4().hex],
            'issued_at': timestamp(),
            'expires_at': timestamp(-seconds),
            'catalog': self.cloud.catalog(scope.get('project', {}).get('id')),
        }
        return 201, {'token': self.tokens[key]}, {'X-Subject-Token': key}

    @route('GET /auth/tokens')
    def validate(self, request):
        token = self.tokens.get(request.headers['X-Subject-Token'])
        stale = token and token['expires_at'] <= timestamp()
        if not token or (stale and 'allow_expired' not in request.query):
            raise Refusal(404, 'Failed to validate token')
        return 200, {'token': token}

    @route('DELETE /auth/tokens')
    def revoke(self, request):
        del self.tokens[request.headers['X-Subject-Token']]
        return (204,)

    @route('PUT /projects/{}/users/{}/roles/{}')
    def grant(self, request, project_id, user_id, role_id):
        self.get(request, 'user', user_id)['roles'].append(role_id)
        return (204,)

    def _claim_name(self, kind, item):
        if self.find(kind, name=item['name'], domain_id=item['domain_id']):
            raise Refusal(409, f'Duplicate entry for {kind} {item["name"]}')

    def creating_project(self, request, project):
        self._claim_name('project', project)

    def creating_user(self, request, user):
        self._claim_name('user', user)
        fill(user, roles=[])
