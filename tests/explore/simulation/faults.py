"""Counts the points of an operation, and puts faults at them.

A point is a call to a service or a write to Heat's database. A history names
one by its number, as ``call 7``, ``change 2`` (a call that is not a GET),
``glance 3`` (a call to that service) or ``write 30``. Or it names a call by
its form, as ``nova POST /servers #2``, which is the same call for stock Heat
and in a shorter history.
"""

import collections
import re
import traceback

import sqlalchemy
from heat.tests import utils
from oslo_db import exception

from tests.cloud import proxy
from tests.explore import rules
from tests.explore.simulation.clock import clock
from tests.fake import wire

_CALL_SECONDS = 0.1
# For the call at which the database goes, so that there is work to outlast it.
_SLOW_CALL_SECONDS = 6
_TEXT_BYTES = 65535
_ID = re.compile('[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}')
_PREFIX = re.compile(r'^/v[\d.]+(/ID)?(/lbaas)?(?=/)')
_ONCE = {
    'lost reply': proxy.LOST_REPLY,
    'reset': proxy.RESET,
    '504': proxy.page(504).after_acting(),
    'cut short': proxy.CUT_SHORT,
    'empty reply': proxy.EMPTY_200,
}
# The deletes that a service carries out only after it has replied.
_LATER = r'(nova|cinder) DELETE /(servers|volumes)/ID$|octavia DELETE'
_BUSY = proxy.own_error(409, 'The instance is in task_state image_snapshot')
_DELAYED = {
    'late after reset': proxy.late,
    'late after 504': proxy.late_after_504,
    'slow': proxy.slow,
}
_LASTING = {
    'own 500': proxy.own_error(500, 'Unexpected API Error'),
    'outage': proxy.page(503),
    'maintenance page': proxy.page(200),
}


def form_of(call):
    path = _PREFIX.sub('', _ID.sub('ID', call.path.partition('?')[0]))
    return f'{call.service} {call.method} {path}'


class Faults:
    """``met`` has the lines of the faults that have happened."""

    current = None

    def __init__(self, cloud, cluster):
        Faults.current = self
        self._cloud, self._cluster = cloud, cluster
        self.met = []
        self.over_at = 0  # when the last of them ends
        self.points = []  # of the present operation, by form
        self.pinned = {}  # each point's form, by the ID of the line
        self.undone = set()  # the IDs of the objects that a service undid
        self.facts = set()  # see exceptions.py
        self._counts = collections.Counter()
        self._is_first = True  # of the operations
        self._waiting = []  # lines, each with what to do at its point
        self._lasting = []  # services, each with its fault and its end
        self._refused = None  # while servers are busy, the forms that met it
        self._ignored = None  # while deletes are lost, the paths that were
        self._unlocks_to_go = 0  # until the one that fails
        self._database_back_at = 0
        self._is_writing, self._after_write = False, []
        cloud.proxy.inject(None, '', self._at_call, float('inf'))

    def begin(self, lines):
        """Count from a new operation's start, and await these faults."""
        lines = [line for line in lines if line['fault'] != 'none']
        self._is_first = not self._counts
        if self._has_stock and not self._is_first:
            self.facts.add('stock Heat ran after the create')
        self._counts.clear()
        self.points = []
        self._waiting = [(x, self._apply) for x in lines if 'at' in x]
        for line in lines:
            if line['fault'] == 'guest refuses':
                for server in self._cloud.nova.find('server'):
                    refusals = self._cloud.nova.guest_refusals
                    refusals[server['id']] = line.get('times', 1)
            elif line['fault'] == 'server busy':
                self._refused = set()
            elif line['fault'] == 'deletes ignored':
                self._ignored = set()
            elif line['fault'] == 'unlock fails':
                self._unlocks_to_go = line['number']
            elif line['fault'] == 'slow queue':
                self._cluster.queue_seconds = line['seconds']
            elif line['fault'] == 'no valid host':
                self._cloud.nova.boots_end_in = 'ERROR'
            if 'at' not in line:
                self._note(line)

    def await_point(self, line, function):
        self._waiting.append((line, lambda *ignored: function()))

    def end(self):
        """Let no new fault begin."""
        self._waiting, self._after_write, self._refused = [], [], None
        self._ignored, self._unlocks_to_go = None, 0
        self._cluster.queue_seconds = 0
        self._cloud.nova.guest_refusals.clear()
        self._cloud.nova.boots_end_in = 'ACTIVE'

    @property
    def _has_stock(self):
        return any(map(self._cluster.is_stock, self._cluster.living))

    def _note(self, line):
        self.met.append(line)
        self.facts.add(line['fault'])
        died_in_create = line['fault'] == 'death' and self._is_first
        if self._has_stock and not died_in_create:
            self.facts.add('a fault met stock Heat')

    def _note_a_death(self):
        self.facts.add('death')

    def _count(self, name):
        self._counts[name] += 1
        return self._counts[name]

    def _due(self, form, *other_names):
        self.points.append(form)
        due = [x for x in self._waiting if x[0]['at'] in (form, *other_names)]
        for each in due:
            self._waiting.remove(each)
            self.pinned[id(each[0])] = form
        return due

    def _at_call(self, call):
        if not clock.running:
            return None
        self.finish_write()
        clock.sleep(_CALL_SECONDS)
        form = form_of(call)
        if (number := self._count(form)) > 1:
            form += f' #{number}'
        names = [f'{x} {self._count(x)}' for x in ('call', call.service)]
        if call.method != 'GET' and not call.path.endswith('/auth/tokens'):
            names.append(f'change {self._count("change")}')
        faults = [act(line, call) for line, act in self._due(form, *names)]
        faults += [
            fault
            for service, fault, ends in self._lasting
            if service == call.service and clock.now < ends
        ]
        fault = next(filter(None, faults), None)
        return fault or self._refusal(call) or self._loss(call)

    def _loss(self, call):
        """A service accepts the first delete of each object, and loses it."""
        if self._ignored is None or call.path in self._ignored:
            return None
        if '?' in call.path or not re.match(_LATER, form_of(call)):
            return None
        self._ignored.add(call.path)
        return proxy.IGNORED

    def _refusal(self, call):
        """Nova refuses the first change of each form to a busy server."""
        form = form_of(call)
        if self._refused is None or form in self._refused:
            return None
        self._refused.add(form)
        return _BUSY if re.match(r'nova (?!GET)\w+ .*/ID/os-', form) else None

    def _apply(self, line, call):
        kind, seconds = line['fault'], line.get('seconds', 0)
        needs_engine = kind in ('death', 'pause', 'restart')
        if needs_engine and not self._cluster.can_start_another:
            return None
        self._note(line)
        if 'features_off' in line:
            self._cluster.features_off = frozenset(line['features_off'])
        self.over_at = max(self.over_at, clock.now + seconds)
        if kind in _LASTING:
            lasting = call.service, _LASTING[kind], clock.now + seconds
            return self._lasting.append(lasting)
        if kind == 'slow' and call.service == 'heat':  # which takes time too
            return clock.sleep(seconds)
        if kind in _DELAYED:
            return _DELAYED[kind](seconds)
        if kind == 'undone':
            clock.after(seconds, self._undo, call)
            return _ONCE['504']
        if kind == 'database away' and call:
            self._stop_database(seconds)
            return clock.sleep(_SLOW_CALL_SECONDS)
        on_heat = {
            'death': self._cluster.kill,
            'pause': lambda: self._cluster.pause(seconds),
            'restart': lambda: self._cluster.restart(self._note_a_death),
            'database away': lambda: self._stop_database(seconds),
        }.get(kind)
        if on_heat and call:
            return wire.Then(function=on_heat)
        return on_heat() if on_heat else _ONCE[kind]

    def _undo(self, call):
        """Neutron deletes what it has stored, if its driver then fails."""
        neutron, made = self._cloud.neutron, _ID.search(call.content.decode())
        if (call.service, call.method) == ('neutron', 'POST') and made:
            for kind in ('network', 'port', 'router'):
                for item in neutron.find(kind, id=made[0]):
                    is_used = item.get('device_id') or any(
                        item['id'] in str(other) and other is not item
                        for objects in neutron.objects.values()
                        for other in objects.values()
                    )
                    if not is_used:
                        neutron.remove(kind, item)
                        self.undone.add(item['id'])

    def _stop_database(self, seconds):
        self._database_back_at = clock.now + seconds

    def at_statement(self, statement):
        if clock.now < self._database_back_at:
            if _is_the_plugins_call():
                raise exception.DBConnectionError(rules.PLUGINS_STATEMENT)
            self.facts.add("one of Heat's own statements failed")
            raise exception.DBConnectionError()
        if statement.startswith('UPDATE resource SET') and (
            'resource.engine_id = ?' in statement
        ):
            self._unlocks_to_go -= 1
            if self._unlocks_to_go == 0:
                raise exception.DBError('The write has failed')
        is_write = statement.startswith(('INSERT', 'UPDATE', 'DELETE'))
        if is_write and not (self._is_writing or clock.running.is_timer):
            self._is_writing = True
            self._after_write += self._due(f'write {self._count("write")}')

    def finish_write(self):
        """A write's fault comes once its transaction has ended."""
        self._is_writing = False
        while self._after_write:
            line, act = self._after_write.pop()
            act(line, None)


def _is_the_plugins_call():
    """Whether the plugin is nearer than Heat's engine, in the call stack."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals['__name__']
        if module.startswith('heat_fixes.') and not module.endswith(
            ('.patch', '.seam')  # the second is its name in release 1.1.0
        ):
            return True
        is_service = module == 'heat.engine.event' or re.match(
            'data(_set|_delete)?$|_add_event', frame.f_code.co_name
        )
        if module.startswith('heat.engine.') and not is_service:
            return False
    return False


def install():
    def on_connect(*ignored):
        if clock.running:
            Faults.current.finish_write()

    def on_statement(connection, cursor, statement, values, *ignored):
        is_text_column = 'resource_data' in statement[:30]
        if is_text_column and max(map(len, map(str, values))) > _TEXT_BYTES:
            raise exception.DBDataError()  # as in MariaDB
        if clock.running and statement != 'BEGIN':
            Faults.current.at_statement(statement)

    engine = utils.get_engine()
    sqlalchemy.event.listen(engine, 'engine_connect', on_connect)
    sqlalchemy.event.listen(engine, 'before_cursor_execute', on_statement)
