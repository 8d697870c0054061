"""Draws a history from a seed."""

import random

from tests.explore import focus, shapes, template

_SHAPES = {
    'server': 10,
    'volume': 3,
    'network': 3,
    'security': 2,
    'balancer': 2,
    'vpc': 1,
}
# The options of any shape, each with its chance. See template.py.
_COMMON = {
    'name': (0.4, list(shapes.NAMES)),
    'refer': (0.3, ['by name', 'by ID']),
    'wrap': (0.25, ['nested', 'nested', 'last', 'last', 'group', 'remote']),
    'hook': (0.1, ['pre-delete', 'pre-delete', 'pre-update', 'pre-create']),
    'after': (0.3, ['a', 'b']),
}
_FREQUENT = 'data', 'delete_on_termination', 'nic'  # of the other options
_OPERATIONS = {
    'update': 26,
    'delete': 12,
    'go back': 4,
    'mark unhealthy': 3,
    'check': 1,
    'suspend': 2,
    'snapshot': 3,
    'abandon': 1,
    'make lookalike': 3,
    'attach by hand': 2,
    'delete by hand': 2,
    'rename by hand': 1,
    'break by hand': 2,
    'shelve by hand': 1,
    'reserve by hand': 1,
}
_STEPS = {1: 8, 2: 9, 3: 2, 4: 1}  # how many follow the create
# What may come while another operation is at work.
_OVERTAKING = {'update': 4, 'go back': 3, 'cancel': 3, 'delete': 3, 'stop': 1}
# Each fault's weight, and the seconds that it may last.
_FAULTS = {
    'lost reply': (6, None),
    'reset': (6, None),
    '504': (4, None),
    'cut short': (2, None),
    'empty reply': (2, None),
    'late after reset': (2, [3, 20, 50]),
    'late after 504': (3, [3, 40, 200]),
    'slow': (3, [20, 165]),
    'own 500': (6, [5, 30, 68, 68, 200]),
    'outage': (3, [5, 60, 400]),
    'maintenance page': (4, [5, 20, 400, 400]),
    'undone': (2, [15, 145]),
    'guest refuses': (3, None),
    'server busy': (2, None),
    'no valid host': (1, None),
    'deletes ignored': (2, None),
    'unlock fails': (3, None),
    'token expires': (2, [3, 6, 12]),
    'database away': (3, [5, 45]),
    'death': (9, None),
    'pause': (3, [30, 260]),
}
_AT_NO_POINT = (
    'guest refuses',
    'server busy',
    'no valid host',
    'token expires',
    'deletes ignored',
    'unlock fails',
)
# Who may delete a stack in place of its owner, or what may have changed since.
_CALLERS = 'colleague', 'application', "colleague's application", 'new key'
_AT_WRITES_TOO = 'database away', 'death', 'pause'
_LASTING = 'maintenance page', 'outage', 'own 500'
_KINDS = {
    'OS::Cinder::Volume': 'volume',
    'OS::Neutron::FloatingIP': 'floatingip',
    'OS::Neutron::Net': 'network',
    'OS::Neutron::Port': 'port',
    'OS::Neutron::Router': 'router',
    'OS::Neutron::SecurityGroup': 'security_group',
    'OS::Neutron::SecurityGroupRule': 'security_group_rule',
    'OS::Nova::KeyPair': 'keypair',
    'OS::Nova::Server': 'server',
    'OS::Nova::ServerGroup': 'server_group',
    'OS::Octavia::Listener': 'listener',
    'OS::Octavia::LoadBalancer': 'loadbalancer',
}


def history(seed, number):
    """The history of a number, among those of a seed."""
    return _Writer(random.Random(f'{seed} {number}')).write()


def point(dice, action, size, writes_too):
    """Draw a point that an action on ``size`` resources is likely to reach."""
    changes = {'create': 2 + size * 1.4, 'delete': 2 + size}.get(
        action, 1 + size / 2
    )
    units = {'change': 6, 'call': 4, 'write': 5 * writes_too}
    (unit,) = dice.choices(list(units), list(units.values()))
    most = changes * {'change': 1, 'call': 5, 'write': 7}[unit]
    # A create's first two changes are always the same, and in Keystone.
    skips = action == 'create' and dice.random() < 0.8
    least = 3 if skips and unit == 'change' else 1
    return f'{unit} {dice.randint(least, max(least, round(most)))}'


class _Writer:
    def __init__(self, dice):
        self._dice = dice
        self._focus = dice.choice(focus.ALL)
        self._mixes = self._chance(self._focus.stock_engines)
        self._lines, self._parts, self._earlier = [], {}, {}

    def _chance(self, share):
        return self._dice.random() < share

    def _pick(self, weights, favoured=None):
        factors = favoured or {}
        scaled = [weights[key] * factors.get(key, 1) for key in weights]
        return self._dice.choices(list(weights), scaled)[0]

    def write(self):
        names = 'abc'[: self._pick({1: 26, 2: 3, 3: 1}, self._focus.parts)]
        self._parts = {name: self._part() for name in names}
        if self._chance(0.04):
            part = self._parts['a']
            part['typo'] = self._dice.choice(shapes.TYPOS[part['shape']])
        line = {'do': 'create', 'parts': self._parts}
        line |= {'legacy': True} if self._chance(0.15) else {}
        is_sound = 'typo' not in self._parts['a']
        line |= {'neighbour': True} if is_sound and self._chance(0.03) else {}
        self._add(line, self._chance(self._focus.create_meets_a_fault))
        for _ in range(self._pick(_STEPS, self._focus.steps)):
            if not self._add_next():
                break
        return self._lines

    def _part(self):
        shape = self._pick(_SHAPES, self._focus.shapes)
        options = shapes.OPTIONS[shape]
        usual = 2 / (len(options) + 2)
        drawn = {
            key: (0.45 if key in _FREQUENT else usual, values)
            for key, values in options.items()
        }
        return {'shape': shape} | {
            key: self._dice.choice(values)
            for key, (share, values) in (drawn | _COMMON).items()
            if self._chance(share * self._focus.options.get(key, 1))
        }

    def _resources(self):
        """The type of each, by its name."""
        definitions = template.Template('stack', self._parts).definitions
        return {
            path.rpartition('/')[2]: each.type
            for path, each in definitions.items()
        }

    def _add_next(self):
        """Return False once the stack's life is over."""
        last = [line for line in self._lines if 'do' in line][-1]
        was_faulty = 'fault' in self._lines[-1]
        action, line = self._pick(_OPERATIONS, self._focus.operations), {}
        # A create is overtaken less often, so that there is more to update.
        share = {
            'create': 0.15 + 0.15 * was_faulty,
            'update': self._focus.overtaking,
        }
        if self._chance(min(share.get(last['do'], 0), self._focus.overtaking)):
            action = self._pick(_OVERTAKING)
            line['at'] = self._point(last, writes_too=False)
        elif last['do'] == 'suspend' and self._chance(0.7):
            action = self._pick({'resume': 4, 'check': 1})
        elif last['do'] == 'snapshot' and self._chance(0.7):
            action = self._pick({'delete': 3, 'abandon': 2})
            if self._chance(0.5):
                line['at'] = self._point(last, writes_too=False)
        elif last['do'] == 'mark unhealthy' or last['do'].startswith(
            ('break', 'shelve')
        ):
            action = 'update'
        elif 'typo' in str(self._parts) and self._chance(0.3):
            action = 'go back' if last['do'] == 'update' else 'update'
        elif was_faulty and last['do'] == 'create' and self._chance(0.25):
            action = 'make lookalike'
        if action == 'abandon':
            line.pop('at', None)
        if action == 'delete' and self._chance(0.12):
            line['as'] = self._dice.choice(_CALLERS)
        line = {'do': action} | line
        if action.endswith((' by hand', 'lookalike', 'unhealthy')):
            self._lines.append(self._aimed(line, was_faulty))
            return True
        if action in ('update', 'go back'):
            self._revise(line)
        self._add(line, self._chance(self._focus.other_meets_a_fault))
        if action == 'delete':
            self._add_aftermath()
        return action not in ('delete', 'abandon')

    def _revise(self, line):
        """A user who goes back may change something on the way."""
        earlier, self._earlier = self._earlier, self._parts
        if line['do'] == 'go back':
            self._parts = earlier or self._parts
        if line['do'] == 'update' or self._chance(self._focus.drop):
            line['parts'] = self._changes()
            self._parts = template.merged(self._parts, line['parts'])

    def _add_aftermath(self):
        """What a user may do once a delete has ended, well or not."""
        action = self._pick(
            {None: 12, 'retain': 2, 'rename by hand': 2, 'attach by hand': 1}
        )
        if action == 'retain':
            self._lines.append({'do': action})
        elif action:
            self._lines.append(self._aimed({'do': action, 'at': 'end'}))

    def _aimed(self, line, was_faulty=False):
        resources = self._resources()
        if line['do'] == 'make lookalike':
            kinds = [_KINDS[x] for x in resources.values() if x in _KINDS]
            line['of'] = self._dice.choice(kinds or ['server'])
            if was_faulty and self._chance(0.7):
                line['of'] = 'what met the fault'
            line |= {'differs': True} if self._chance(0.3) else {}
            return line | ({'wait': 900} if self._chance(0.5) else {})
        ending = {
            'attach': ('server', 'volume'),
            'break': 'server',
            'shelve': 'server',
            'reserve': 'volume',
        }
        wanted = ending.get(line['do'].split()[0], '')
        names = [name for name in resources if name.endswith(wanted)]
        mains = [x for x in names if x.endswith(('server', 'volume'))]
        return line | {'of': self._dice.choice(names + mains * 2 or ['none'])}

    def _changes(self):
        """One update's changes to the parts. None removes."""
        dice, changes = self._dice, {}
        for name, part in self._parts.items():  # a typo is soon corrected
            if 'typo' in part and self._chance(0.8):
                changes[name] = {'typo': None}
        for _ in range(self._pick({0: 1, 1: 7, 2: 2})):
            name = dice.choice([*self._parts, None] + [*self._parts] * 5)
            if name is None:
                changes[dice.choice('bcd')] = self._part()
            elif self._chance(self._focus.drop) and len(self._parts) > 1:
                changes[name] = None
            else:
                change = self._change(self._parts[name])
                changes[name] = (changes.get(name) or {}) | change
        # A part keeps its shape for life.
        return {
            name: change
            for name, change in changes.items()
            if not (change and 'shape' in change and name in self._parts)
        }

    def _change(self, part):
        dice, shape = self._dice, part['shape']
        options = shapes.OPTIONS[shape] | {
            key: _COMMON[key][1] for key in ('name', 'refer')
        }
        weights = {key: 1 + (key in part) for key in options}
        weights |= {key: 2 for key in ('flavor', 'image') if key in options}
        weights |= {'user_data': 8} if 'user_data' in options else {}
        key = self._pick(weights, self._focus.changes)
        values = [x for x in [*options[key], None] if x != part.get(key)]
        change = {key: dice.choice(values)}
        if self._chance(self._focus.typo):
            change['typo'] = dice.choice(shapes.TYPOS[shape])
        return change

    def _add(self, line, faulty):
        is_template = line['do'] in ('create', 'update', 'go back')
        if is_template and self._chance(0.35):
            line['rollback'] = True
        if self._mixes and self._chance(0.6):
            line['engines'] = self._dice.choice(['stock', 'both'])
        elif self._chance(0.1):
            line['engines'] = 'two'
        self._lines.append(line)
        for _ in range(self._pick({1: 5, 2: 1}) if faulty else 0):
            self._lines.append(self._fault(line))

    def _fault(self, operation):
        weights = {kind: weight for kind, (weight, _) in _FAULTS.items()}
        kind = self._pick(weights, self._focus.faults)
        line = {'fault': kind}
        if kind not in _AT_NO_POINT:
            line['at'] = self._point(operation, kind in _AT_WRITES_TOO)
        if kind in _LASTING and self._chance(0.5):
            service = self._dice.choice(self._services())
            line['at'] = f'{service} {self._dice.randint(1, 6)}'
        if seconds := _FAULTS[kind][1]:
            line['seconds'] = self._dice.choice(seconds)
        if kind == 'guest refuses':
            line['times'] = self._dice.choice([1, 9, 9])
        elif kind == 'unlock fails':
            line['number'] = self._dice.randint(1, 3)
        return line

    def _services(self):
        """Those that the stack needs, a server's image among them."""
        types = ' '.join(self._resources().values()).lower()
        names = 'cinder', 'neutron', 'nova', 'octavia'
        found = [name for name in names if name in types]
        return [*found, *['glance'] * ('nova' in found)] or ['neutron']

    def _point(self, operation, writes_too):
        size = len(self._resources())
        return point(self._dice, operation['do'], size, writes_too)
