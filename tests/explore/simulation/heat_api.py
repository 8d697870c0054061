"""As much of Heat's REST API as ``OS::Heat::Stack`` calls."""

from heat.common import context as contexts
from heat.common import exception

from tests.fake.service import Refusal, Service, route


def context_for(token, info):
    """What Heat's API makes of a caller's token."""
    return contexts.RequestContext(
        auth_token=token,
        auth_token_info={'token': info},
        auth_url='http://keystone.invalid/v3',
        project_id=info['project']['id'],
        user_id=info['user']['id'],
        roles=[role['name'] for role in info['roles']],
        is_admin=False,
        overwrite=False,
    )


class HeatApi(Service):
    prefix = '/v1/[^/]+'

    def __init__(self, cloud, cluster):
        super().__init__(cloud)
        self._cluster = cluster

    def error(self, status, message):
        error = {'message': message, 'type': 'Error'}
        return {'code': status, 'title': 'Error', 'error': error}

    def _call(self, request, method, stack=None, **arguments):
        token = request.headers['X-Auth-Token']
        context = context_for(token, self.cloud.keystone.tokens[token])
        try:
            if stack:
                arguments['stack_identity'] = self._cluster.call(
                    context, 'identify_stack', stack_name=stack
                )
            return self._cluster.call(context, method, **arguments)
        except exception.EntityNotFound as error:
            raise Refusal(404, str(error)) from None
        except (exception.StackExists, exception.ActionInProgress) as error:
            raise Refusal(409, str(error)) from None
        except exception.HeatException as error:
            raise Refusal(400, str(error)) from None
        except Exception as error:
            raise Refusal(500, str(error)) from None

    def _template(self, request):
        body = request.body
        return {
            'template': body['template'],
            'params': body['environment'],
            'files': body['files'],
            'args': {'disable_rollback': body['disable_rollback']},
        }

    @route('GET (?:/v1)?')
    def version(self, request):
        raise Refusal(404, 'The resource could not be found.')

    @route('POST /validate')
    def validate(self, request):
        return 200, {'Parameters': {}}

    @route('POST /stacks')
    def create_stack(self, request):
        name, given = request.body['stack_name'], self._template(request)
        made = self._call(request, 'create_stack', stack_name=name, **given)
        return 201, {'stack': {'id': made['stack_id']}}

    @route('PUT /stacks/(?:[^/]+/)?{}')
    def update_stack(self, request, stack):
        self._call(request, 'update_stack', stack, **self._template(request))
        return (202,)

    @route('POST /stacks/(?:[^/]+/)?{}/actions')
    def act(self, request, stack):
        (action,) = request.body
        method = {'cancel_without_rollback': 'cancel_update'}.get(
            action, action
        )
        self._call(request, f'stack_{method}', stack)
        return (200,)

    @route('DELETE /stacks/(?:[^/]+/)?{}')
    def delete_stack(self, request, stack):
        self._call(request, 'delete_stack', stack)
        return (204,)

    @route('GET /stacks/(?:[^/]+/)?{}')
    def show_stack(self, request, stack):
        (shown,) = self._call(
            request, 'show_stack', stack, resolve_outputs=False
        )
        status = f'{shown["stack_action"]}_{shown["stack_status"]}'
        stack_id = shown['stack_identity']['stack_id']
        return 200, {
            'stack': {**shown, 'id': stack_id, 'stack_status': status}
        }
