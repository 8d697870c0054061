"""Each kind of fault, at every call and database write of a few workloads."""

from tests.explore import generator


def _update(part, change, **more):
    return [
        {'do': 'create', 'parts': {'a': part}},
        {'do': 'update', 'parts': {'a': change}, **more},
    ]


_ATTACHED = {'shape': 'server', 'data': 'attached'}
_ON_A_PORT = {'shape': 'server', 'nic': 'port'}
_EVERYDAY = _ATTACHED | {'nic': 'port', 'floating': 'direct', 'name': 'plain'}
_NETWORK = {'shape': 'network', 'router': True}
_BALANCER = {'shape': 'balancer', 'member': 80}
# The faults meet the last operation of each.
WORKLOADS = {
    'create': [{'do': 'create', 'parts': {'a': _EVERYDAY}}],
    'delete': [{'do': 'create', 'parts': {'a': _EVERYDAY}}, {'do': 'delete'}],
    'create network': [{'do': 'create', 'parts': {'a': _NETWORK}}],
    'delete network': [
        {'do': 'create', 'parts': {'a': _NETWORK}},
        {'do': 'delete'},
    ],
    'change balancer': _update(_BALANCER, {'member': 8080}),
    'change volume': _update(_ATTACHED, {'size': 2, 'read_only': True}),
    'resize': _update({'shape': 'server'}, {'flavor': 'small'}),
    'move': _update(_ATTACHED, {'data': 'attached elsewhere'}),
    'replace': _update(_ON_A_PORT, {'user_data': 'a'}),
    'rollback': _update(
        _ON_A_PORT, {'user_data': 'a', 'typo': 'sibling'}, rollback=True
    ),
}
# The seconds of each fault, which are few enough for the plugin to finish.
_SECONDS = {
    'late after reset': 20,
    'late after 504': 40,
    'slow': 165,
    'own 500': 30,
    'outage': 60,
    'maintenance page': 20,
    'undone': 145,
    'database away': 45,
    'pause': 260,
}
# These differ from a reset or a lost reply only if the call changes something.
_ONLY_AT_CHANGES = '504', 'late after reset', 'late after 504', 'lost reply'


def _meets(kind, point):
    if point.startswith('write'):
        return kind in generator.AT_WRITES_TOO
    if kind == 'undone':
        return point.startswith('neutron POST')
    return kind not in _ONLY_AT_CHANGES or ' GET ' not in point


def histories(workload, points):
    """``points`` are those of the workload's last operation, undisturbed."""
    for kind, (_, seconds) in generator.FAULTS.items():
        line = {'fault': kind}
        if kind in _SECONDS:
            line['seconds'] = _SECONDS[kind]
        if kind == 'token expires':
            yield from ([*workload, line | {'seconds': x}] for x in seconds)
        elif kind == 'guest refuses':
            yield [*workload, line]
        elif kind not in generator.AT_NO_POINT:
            for point in points:
                if _meets(kind, point):
                    yield [*workload, line | {'at': point}]
    actions = {'create': ['delete'], 'update': ['delete', 'cancel', 'go back']}
    for action in actions.get(workload[-1]['do'], ()):
        for point in points:
            yield [*workload, {'do': action, 'at': point}]
