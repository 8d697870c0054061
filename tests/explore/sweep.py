"""Each kind of fault, at every call and database write of a few workloads."""

import re


def _update(part, change, **more):
    return [
        {'do': 'create', 'parts': {'a': part}},
        {'do': 'update', 'parts': {'a': change}, **more},
    ]


_ATTACHED = {'shape': 'server', 'data': 'attached'}
_ON_A_PORT = {'shape': 'server', 'nic': 'port'}
_EVERYDAY = _ATTACHED | {'nic': 'port', 'floating': 'direct', 'name': 'plain'}
_WITH_A_KEY = {'shape': 'server', 'key': True, 'group': True}
_WITH_SNAPSHOT = {'shape': 'server', 'policy': 'Snapshot'}
_VOLUME = {'shape': 'volume'}
_NETWORK = {'shape': 'network', 'router': True, 'pool': True}
_BALANCER = {'shape': 'balancer', 'member': 80}
# The faults meet the last operation of each.
WORKLOADS = {
    'create': [{'do': 'create', 'parts': {'a': _EVERYDAY}}],
    'delete': [{'do': 'create', 'parts': {'a': _EVERYDAY}}, {'do': 'delete'}],
    'create key pair': [{'do': 'create', 'parts': {'a': _WITH_A_KEY}}],
    'create network': [{'do': 'create', 'parts': {'a': _NETWORK}}],
    'delete network': [
        {'do': 'create', 'parts': {'a': _NETWORK}},
        {'do': 'delete'},
    ],
    'delete with snapshot': [
        {'do': 'create', 'parts': {'a': _WITH_SNAPSHOT}},
        {'do': 'delete'},
    ],
    'create on stock Heat': [
        {'do': 'create', 'parts': {'a': _VOLUME}, 'engines': 'stock'}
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
_EVERY_CALL, _CHANGES, _WRITES = r'\w+ [A-Z]', r'\w+ (?!GET)[A-Z]', 'write'
# Each fault, with the points that it meets. Those for a call that changes
# something are, for a read, the same as a reset. The seconds are few enough
# for the plugin to finish.
_FAULTS = [
    ({'fault': 'reset'}, _EVERY_CALL),
    ({'fault': 'cut short'}, _EVERY_CALL),
    ({'fault': 'own 500', 'seconds': 30}, _EVERY_CALL),
    ({'fault': 'lost reply'}, _CHANGES),
    ({'fault': 'late after 504', 'seconds': 40}, _CHANGES),
    ({'fault': 'slow', 'seconds': 165}, _CHANGES),
    ({'fault': 'maintenance page', 'seconds': 20}, _CHANGES),
    ({'fault': 'undone', 'seconds': 145}, 'neutron POST'),
    ({'fault': 'death'}, f'{_EVERY_CALL}|{_WRITES}'),
    ({'fault': 'pause', 'seconds': 260}, f'{_CHANGES}|{_WRITES}'),
    ({'fault': 'database away', 'seconds': 45}, f'{_CHANGES}|{_WRITES}'),
]
_SLOW_QUEUE = {'fault': 'slow queue', 'seconds': 1}
_AT_NO_POINT = [
    _SLOW_QUEUE,
    {'fault': 'server busy'},
    {'fault': 'guest refuses'},
    {'fault': 'token expires', 'seconds': 4},
]
# Each meets every POST of a create, and the user then makes that by hand.
_FAIL_A_CREATE = [
    {'fault': 'own 500', 'seconds': 200},
    {'fault': 'outage', 'seconds': 400},
]
_BY_HAND = {'do': 'make lookalike', 'of': 'what met the fault', 'wait': 900}
# What a user begins at each call, by the operation that is at work.
_OVERTAKING = {'create': ['delete'], 'update': ['delete', 'cancel', 'go back']}


def histories(workload, points):
    """``points`` are those of the workload's last operation, undisturbed."""
    for line in _AT_NO_POINT:
        yield [*workload, line]
    actions = _OVERTAKING.get(workload[-1]['do'], ())
    for line, pattern in _FAULTS + [({'do': x}, _EVERY_CALL) for x in actions]:
        for point in filter(re.compile(pattern).match, points):
            yield [*workload, line | {'at': point}]
    for point in points if 'go back' in actions else ():
        if re.match(_EVERY_CALL, point):
            yield [*workload, {'do': 'go back', 'at': point}, _SLOW_QUEUE]
    for line in _FAIL_A_CREATE if len(workload) == 1 else ():
        for point in filter(re.compile(r'\w+ POST').match, points):
            yield [*workload, line | {'at': point}, _BY_HAND]


def must_finish(history):
    """Whether the plugin is there, and the fault brief enough for it.

    An update that overtakes another is no fault, and may meet what that one
    has made. It is compared with stock Heat in the same history.
    """
    actions = {line.get('do') for line in history}
    is_plain = actions.isdisjoint({'make lookalike', 'go back'})
    return is_plain and 'engines' not in history[0]
