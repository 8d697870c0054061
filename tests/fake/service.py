"""What the fake services share: routing, and collections of objects."""

import dataclasses
import datetime
import re
import time
import uuid

from oslo_utils import timeutils


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclasses.dataclass
class Request:
    method: str
    path: str
    query: dict
    body: dict
    headers: dict
    project: str = None
    user: str = None
    admin: bool = False
    id: str = dataclasses.field(default_factory=lambda: f'req-{uuid.uuid4()}')


def route(line):
    """Serve 'METHOD /path'. The method is given each ``{}`` of the path."""

    def mark(method):
        method.route = re.compile(line.replace('{}', '([^/]+)'))
        return method

    return mark


def timestamp(seconds_ago=0):
    then = timeutils.utcnow() - datetime.timedelta(seconds=seconds_ago)
    return f'{then:%Y-%m-%dT%H:%M:%S.%fZ}'


class Service:
    """Each kind gets create, list, show, update and delete.

    A subclass adds its rules in ``creating_KIND``, ``deleting_KIND`` and
    ``showing_KIND``, and other calls with ``route``.
    A handler returns the status, and then the body and headers if any.
    """

    prefix = ''  # a regex for what comes before each path
    kinds = {}  # the singular of each, by its plural
    created, deleted = 201, 204
    skew = 0  # the seconds by which its clock is fast
    paging = {'all_tenants', 'fields', 'is_public', 'limit', 'sort_key'}

    def __init__(self, cloud):
        self.cloud = cloud
        self.clock = cloud.clock
        self.objects = {kind: {} for kind in self.kinds.values()}
        members = (getattr(self, name) for name in dir(type(self)))
        self._routes = [each for each in members if hasattr(each, 'route')]

    def error(self, status, message):
        """The body of one of this service's errors."""
        raise NotImplementedError

    def serve(self, request):
        path = re.sub(f'^{self.prefix}', '', request.path).rstrip('/')
        for handler in self._routes:
            if match := handler.route.fullmatch(f'{request.method} {path}'):
                return handler(request, *match.groups())
        return self.serve_collection(request, *path.split('/')[1:])

    def serve_collection(self, request, plural='', key=None, *rest, **within):
        plural = plural.removeprefix('os-').replace('-', '_')
        kind = self.kinds.get(plural)
        if rest or not kind:
            raise NotImplementedError(f'{request.method} {request.path}')
        if request.method == 'POST':
            fields = {**request.body[kind], **within}
            made = self.create(request, kind, fields)
            return self.created, {kind: self.show(kind, made)}
        if key in (None, 'detail'):
            return 200, {plural: self.listing(request, kind, **within)}
        item = self.get(request, kind, key, **within)
        if request.method == 'DELETE':
            self.delete(request, kind, item)
            return (self.deleted,)
        if request.method != 'GET':
            self.update(request, kind, item)
        return 200, {kind: self.show(kind, item)}

    def _rule(self, when, kind, *args):
        rule = getattr(self, f'{when}_{kind}', None)
        return rule and rule(*args)

    def now(self, seconds_ago=0):
        moment = time.gmtime(self.clock.time() + self.skew - seconds_ago)
        return time.strftime('%Y-%m-%dT%H:%M:%SZ', moment)

    def touch(self, item):
        item['updated' if 'updated' in item else 'updated_at'] = self.now()

    def new(self, project, /, **fields):
        owner = {'project_id': project, 'tenant_id': project}
        made = dict.fromkeys(('created_at', 'updated_at'), self.now())
        return {'id': str(uuid.uuid4()), 'name': '', **owner, **made, **fields}

    def add(self, kind, project=None, /, **fields):
        """Store an object, whatever the rules say."""
        item = self.new(project, **fields)
        self.objects[kind][item['id']] = item
        return item

    def create(self, request, kind, fields):
        given = {k: v for k, v in fields.items() if v is not None}
        item = self.new(request.project, **given)
        self._rule('creating', kind, request, item)
        self.objects[kind][item['id']] = item
        return item

    def update(self, request, kind, item):
        item.update(request.body[kind])
        self.touch(item)

    def delete(self, request, kind, item):
        """A rule that removes the object later returns True."""
        if not self._rule('deleting', kind, request, item):
            self.remove(kind, item)

    def remove(self, kind, *items):
        for item in items:
            self.objects[kind].pop(item['id'], None)

    def show(self, kind, item):
        return {**item, **(self._rule('showing', kind, item) or {})}

    def find(self, kind, /, **fields):
        """The stored objects of every project that have these fields."""
        stored = self.objects[kind].values()
        return [item for item in stored if fields.items() <= item.items()]

    def get(self, request, kind, key, /, **within):
        for item in self.find(kind, id=key, **within):
            if self.is_visible(request, item):
                return item
        raise Refusal(404, f'{kind} {key} could not be found.')

    def listing(self, request, kind, **within):
        query = {
            key: wanted
            for key, wanted in request.query.items()
            if key not in self.paging
        }
        shown = (
            self.show(kind, item)
            for item in self.find(kind, **within)
            if self.is_visible(request, item)
        )
        return [
            item
            for item in shown
            if all(self.matches(item, *pair) for pair in query.items())
        ]

    def is_visible(self, request, item):
        return request.admin or item['project_id'] in (None, request.project)

    def matches(self, item, key, wanted):
        value = item.get(key)
        if isinstance(value, bool):
            return str(value).lower() == wanted.lower()
        return wanted in (value if isinstance(value, list) else [str(value)])


def fill(item, **defaults):
    for key, value in defaults.items():
        item.setdefault(key, value)
