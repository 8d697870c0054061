"""Octavia, where each change locks the whole balancer for a while."""

from tests.fake.service import Refusal, Service, route

STATUS = 'provisioning_status'
_SECONDS = 2
_PARENT = {
    'listener': 'loadbalancer',
    'pool': 'loadbalancer',
    'member': 'pool',
    'healthmonitor': 'pool',
    'l7policy': 'listener',
    'rule': 'l7policy',
}
# What no two of a kind may share.
_UNIQUE = {
    'listener': ('loadbalancer_id', 'protocol_port'),
    'member': ('pool_id', 'address', 'protocol_port'),
    'healthmonitor': ('pool_id',),
}


class Octavia(Service):
    prefix = r'(/v2(\.0)?(/lbaas)?)?'
    kinds = {
        'healthmonitors': 'healthmonitor',
        'l7policies': 'l7policy',
        'listeners': 'listener',
        'loadbalancers': 'loadbalancer',
        'members': 'member',
        'pools': 'pool',
        'rules': 'rule',
    }

    def error(self, status, message):
        return {'faultcode': 'Client', 'faultstring': message}

    @route('GET ')
    def versions(self, request):
        return 200, {'versions': [{'id': 'v2.0', 'status': 'CURRENT'}]}

    @route(r'\w+ /(pools|l7policies)/{}/(members|rules)(?:/{})?')
    def serve_child(self, request, parents, parent_id, plural, key):
        kind = self.kinds[parents]
        self.get(request, kind, parent_id)
        within = {f'{kind}_id': parent_id}
        return self.serve_collection(request, plural, key, **within)

    def matches(self, item, key, wanted):
        parents = item.get(f'{key.removesuffix("_id")}s')
        if key.endswith('_id') and parents:
            return parents[0]['id'] == wanted
        return super().matches(item, key, wanted)

    def _children(self, kind, item):
        return [
            (child_kind, child)
            for child_kind, parent in _PARENT.items()
            if parent == kind
            for child in self.find(child_kind, **{f'{kind}_id': item['id']})
        ]

    def _lock(self, request, kind, item, status):
        """Start a change, which needs every parent but a listener ACTIVE."""
        balancer = item
        while kind != 'loadbalancer':
            kind = _PARENT[kind]
            balancer = self.get(request, kind, balancer[f'{kind}_id'])
            if kind != 'listener':
                _check_mutable(kind, balancer)
        balancer[STATUS], item[STATUS] = 'PENDING_UPDATE', status
        for each in (balancer, item):
            self.clock.after(_SECONDS, _settle, each)

    def create(self, request, kind, fields):
        if kind == 'pool' and fields.get('listener_id'):
            listener = self.get(request, 'listener', fields['listener_id'])
            fields['loadbalancer_id'] = listener['loadbalancer_id']
        item = self.new(request.project, **fields)
        unique = {key: item[key] for key in _UNIQUE.get(kind, ())}
        if unique and self.find(kind, **unique):
            raise Refusal(409, f'Another {kind} is already using these values')
        self._lock(request, kind, item, 'PENDING_CREATE')
        self.objects[kind][item['id']] = item
        return item

    def update(self, request, kind, item):
        if kind == 'loadbalancer':
            _check_mutable(kind, item)
        self._lock(request, kind, item, 'PENDING_UPDATE')
        super().update(request, kind, item)

    def delete(self, request, kind, item):
        if kind == 'loadbalancer':
            cascade = request.query.get('cascade', '').lower() == 'true'
            if self._children(kind, item) and not cascade:
                raise Refusal(400, 'Cannot delete Load Balancer with children')
            if item[STATUS] != 'ERROR':
                _check_mutable(kind, item)
        self._lock(request, kind, item, 'PENDING_DELETE')
        self.clock.after(_SECONDS, self._remove_tree, kind, item)

    def _remove_tree(self, kind, item):
        if item[STATUS] != 'ERROR':
            for child_kind, child in self._children(kind, item):
                child[STATUS] = 'PENDING_DELETE'
                self._remove_tree(child_kind, child)
            self.remove(kind, item)

    def show(self, kind, item):
        shown = dict(item)
        for plural, other in self.kinds.items():
            if _PARENT.get(other) == kind:
                children = self.find(other, **{f'{kind}_id': item['id']})
                shown[plural] = [{'id': each['id']} for each in children]
            elif _PARENT.get(kind) == other and kind != 'l7policy':
                parent_id = shown.pop(f'{other}_id')
                if kind not in ('member', 'rule'):  # which name no parent
                    shown[plural] = [{'id': parent_id}]
        for monitor in shown.pop('healthmonitors', ()):
            shown['healthmonitor_id'] = monitor['id']
        return shown


def _check_mutable(kind, item):
    if item[STATUS] != 'ACTIVE':
        raise Refusal(
            409, f'{kind} {item["id"]} is immutable and cannot be updated.'
        )


def _settle(item):
    """A test may have put it in ERROR meanwhile."""
    if item[STATUS] != 'ERROR':
        item[STATUS] = 'ACTIVE'
