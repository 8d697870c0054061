"""The weights by which a history is drawn.

A fault often needs several things to meet, which even chances seldom give. So
each history has one focus, which favours the features of one kind of trouble
and forbids nothing. This is known as swarm testing.
"""

import typing


class Focus(typing.NamedTuple):
    """Each dictionary multiplies the usual weights of the names in it."""

    parts: dict = {}  # by their number
    shapes: dict = {}
    options: dict = {}  # of a new part
    changes: dict = {}  # of an update
    operations: dict = {}
    faults: dict = {}
    steps: dict = {}  # by their number
    # The chances of these.
    create_meets_a_fault: float = 0.3
    other_meets_a_fault: float = 0.55
    overtaking: float = 0.2
    typo: float = 0.2
    drop: float = 0.08  # of a part, and of a change in going back
    stock_engines: float = 0.06


_ON_CALLS = 'lost reply', 'reset', '504', 'late after 504', 'slow', 'undone'
ALL = [
    Focus(),
    Focus(),
    Focus(  # replacing a server, and failing to
        shapes={'server': 20},
        options={'root': 3, 'ephemeral': 3, 'data': 1.5, 'nic': 1.5},
        changes={'user_data': 4},
        operations={'update': 4, 'break by hand': 12, 'mark unhealthy': 2},
        create_meets_a_fault=0.05,
        other_meets_a_fault=0.2,
        typo=0.6,
        stock_engines=0.25,
        steps={1: 0.3},
    ),
    Focus(  # an update that another operation overtakes
        shapes={'server': 10},
        options={'nic': 2},
        changes={'user_data': 8},
        operations={'update': 20},
        create_meets_a_fault=0,
        other_meets_a_fault=0.1,
        steps={1: 0.1},
        overtaking=0.9,
        typo=0.1,
    ),
    Focus(  # dropping a part, and putting it back
        parts={2: 50},
        shapes={'server': 0.3, 'security': 4, 'network': 2},
        options={'wrap': 3, 'rule': 2},
        operations={'update': 10, 'go back': 30},
        create_meets_a_fault=0,
        other_meets_a_fault=0.25,
        steps={1: 0.1},
        overtaking=0.7,
        drop=0.7,
    ),
    Focus(  # an update while a service or the engine is in trouble
        options={'data': 1.5},
        changes={'read_only': 4, 'data': 4, 'user_data': 0.2},
        operations={'update': 10},
        faults={'own 500': 6, 'database away': 4, 'death': 2},
        create_meets_a_fault=0,
        other_meets_a_fault=0.9,
        overtaking=0,
        typo=0.1,
    ),
    Focus(  # a create whose reply is lost
        shapes={'network': 3, 'security': 2},
        options={'key': 3, 'pool': 2, 'rule': 2},
        operations={'make lookalike': 12, 'delete': 3},
        faults=dict.fromkeys([*_ON_CALLS, 'own 500', 'death'], 4),
        create_meets_a_fault=1,
        other_meets_a_fault=0.15,
        overtaking=0.3,
        stock_engines=0.2,
    ),
    Focus(  # a delete, and what it must keep or wait for
        shapes={'server': 2},
        options={'data': 1.5, 'policy': 3, 'hook': 4, 'deployment': 2},
        operations={'delete': 12, 'snapshot': 14},
        faults={'guest refuses': 8, 'maintenance page': 4, 'death': 3},
        create_meets_a_fault=0,
        other_meets_a_fault=0.8,
        overtaking=0.05,
    ),
]
