"""One run of a history, from its first line to a last delete."""

import typing

from oslo_config import cfg

from tests.explore import template
from tests.explore.rules import judge
from tests.explore.simulation import (
    by_hand,
    faults,
    heat_api,
    inventory,
    user,
)
from tests.explore.simulation.clock import clock
from tests.fake import cloud as clouds

# After the faults have stopped, the time in which follow-ups are to act.
_SETTLE_SECONDS = 130
_HOUR, _DAY = 3600, 86400
_SILENT = {'death', 'pause', 'restart'}
_ENGINES = {
    None: ['plugin'],
    'two': ['plugin', 'plugin'],
    'both': ['plugin', 'stock'],
    'stock': ['stock'],
}


class Ending(typing.NamedTuple):
    action: str
    status: str  # of the stack, or REFUSED
    reason: str
    # The most that any Heat could do: 2 to finish, 1 to roll back, or 0.
    best: int


class Result(typing.NamedTuple):
    findings: list
    endings: dict  # of the operations, by the index of each
    history: list  # with each point that was met given by its form
    met: set  # the indexes of the faults that have happened
    overlaps: set  # the indexes of the operations whose points have come
    points: list  # of the last operation that the history has
    facts: set  # such as each action that failed; see exceptions.py
    # For each feature that has been off, the index of the first operation that
    # may have met an engine without it.
    off_since: dict


class World:
    """The cloud, Heat's engines and the user's project."""

    def __init__(self, cluster, database, replaces):
        self.cluster, self.database = cluster, database
        self.replaces = replaces
        self.owners = {}  # the path of the resource that first had each ID
        self.cut_short = set()  # paths and IDs, for each action that failed
        self.cloud = cloud = clouds.Cloud(clock)
        cloud.setUp()
        cloud.heat = heat_api.HeatApi(cloud, cluster)
        cloud.nova.add('flavor', name='small', vcpus=1, ram=32, disk=1)
        cloud.glance.add(
            'image', name='other', status='active', min_ram=0, min_disk=0
        )
        cloud.nova.snapshot_seconds = 40  # longer than an engine's restart
        self.me = clouds.Tenant(cloud)
        self.faults = faults.Faults(cloud, cluster)
        self.by_hand = by_hand.ByHand(self.me)

    def find_id(self, kind, name):
        cloud = self.cloud
        service = {'flavor': cloud.nova, 'image': cloud.glance}.get(kind)
        return (service or cloud.neutron).find(kind, name=name)[0]['id']


class Run:
    """``patience`` is how long a stack may be in progress and lie idle."""

    def __init__(self, world, history, patience):
        self._world, self._history, self._patience = world, history, patience
        self._judge = judge.Judge(world)
        self._user = self._user_of('stack')
        self._parts, self._earlier_parts = {}, {}
        self._given = self._completed = None  # templates
        self._endings, self._points = {}, []
        self._pending = None  # the index and action of the last operation
        self._faults_seen, self._overlaps = 0, set()
        self._off_since = {}
        self._is_abandoned = False
        self._has_snapshot = False  # begun since the stack was last at rest
        self._neighbours = set()  # what another stack has in Keystone

    def _user_of(self, name):
        world = self._world
        return user.User(
            world.me,
            world.cluster,
            world.database,
            name,
            self._judge.on_release,
        )

    def complete(self, until=None):
        """With ``until``, stop once the operation of that index has ended."""
        history, world = self._history, self._world
        cfg.CONF.set_override(
            'convergence_engine', not history[0].get('legacy')
        )
        cfg.CONF.set_override('auth_encryption_key', 'the key ' * 4)
        steps = [i for i, line in enumerate(history) if 'do' in line]
        self._configure(history[0])
        if history[0].get('neighbour'):
            self._make_neighbour()
        for index, following in zip(steps, [*steps[1:], len(history)]):
            self._configure(history[index])
            pending = self._pending[0] if self._pending else None
            self._step(index, following)
            self._note_features(index if pending is None else pending)
            if until in self._endings and not self._pending:
                break
        else:
            self._points = list(world.faults.points)
            self._clean_up()
            self._note_features(len(history))
        if world.cloud.bugs:
            raise world.cloud.bugs[0]
        pinned = [
            line | {'at': world.faults.pinned[id(line)]}
            if id(line) in world.faults.pinned
            else line
            for line in history
        ]
        return Result(
            self._judge.findings,
            self._endings,
            pinned,
            {
                i
                for i, x in enumerate(history)
                if id(x) in map(id, world.faults.met)
            },
            self._overlaps,
            self._points,
            world.faults.facts,
            self._off_since,
        )

    def _configure(self, line):
        """Write heat.conf. Engines are restarted before the next operation."""
        if 'features_off' in line:
            self._world.cluster.features_off = frozenset(line['features_off'])

    def _note_features(self, index):
        for name in self._world.cluster.features_lacked:
            self._off_since.setdefault(name, index)

    def _make_neighbour(self):
        """Another stack of the same project, from the same template."""
        world, neighbour = self._world, self._user_of('other')
        world.cluster.run_on('plugin')
        parts = template.merged({}, self._history[0]['parts'])
        made = template.Template('other', parts, world.find_id)
        neighbour.begin({'do': 'create'}, made)
        neighbour.wait(self._patience)
        world.by_hand.claim(*inventory.take(world.cloud, world.me.id))
        self._neighbours = set(inventory.identities(world.cloud))

    def _step(self, index, following):
        """Do what a line says, and wait until the next one is due."""
        world, line = self._world, self._history[index]
        after = (self._history + [{}])[following]
        if 'wait' in line:
            self._skip(line['wait'])
        is_by_hand = line['do'].endswith((' by hand', 'lookalike'))
        fault_lines = self._history[index + 1 : following]
        if not is_by_hand:
            if world.cluster.is_idle:
                world.cluster.run_on(*_ENGINES[line.get('engines')])
            world.faults.begin(fault_lines)
        due = []
        if after.get('at', 'end') != 'end':
            world.faults.await_point(after, lambda: due.append(following))
        if is_by_hand:
            self._act_by_hand(line)
        else:
            self._operate(index, line, fault_lines)
        if 'at' in after:
            self._user.wait(self._patience, lambda: due)
            self._overlaps.update(due)
        else:
            self._settle()

    def _target(self, line):
        """The resources that a line is about, the oldest first."""
        rows = self._world.database.resources()
        ending = f'/{line.get("of")}'
        return [
            row
            for row in rows
            if row.path.startswith('stack') and row.path.endswith(ending)
        ]

    def _act_by_hand(self, line):
        world = self._world
        known = [
            key
            for key, path in world.owners.items()
            if path.startswith('stack') and path.endswith(f'/{line["of"]}')
        ]
        object_id = known[-1] if known else None
        is_held = any(
            row.object_id == object_id
            and (row.action, row.status) != ('DELETE', 'COMPLETE')
            for row in self._target(line)
        )
        world.by_hand.act(line, object_id, is_held)

    def _operate(self, index, line, fault_lines):
        action, world = line['do'], self._world
        status = self._user.status
        if action != 'create' and not self._user.has_stack:
            return
        given, parts = None, self._parts
        if action in ('create', 'update', 'go back'):
            if action == 'go back':
                parts = self._earlier_parts or parts
            parts = template.merged(parts, line.get('parts', {}))
            given = template.Template('stack', parts, world.find_id)
        best = 0 if action == 'stop' else 2
        if given and template.has_typo(given.definitions):
            best = int(line.get('rollback', False))
        expiry = [x for x in fault_lines if x['fault'] == 'token expires']
        try:
            if action == 'mark unhealthy':
                for row in self._target(line)[-1:]:
                    self._user.mark_unhealthy(row)
                    self._judge.losses.unhealthy.add(row.path)
                return
            if action == 'retain':
                self._retain_what_failed()
                line = {'do': 'delete'}
            seconds = expiry[0].get('seconds') if expiry else None
            self._user.begin(line, given, seconds)
        except Exception as error:
            name = type(error).__name__
            # These two depend only on how far another operation has got.
            best *= name not in ('ActionInProgress', 'NotSupported')
            # Nor can any engine answer while it is dead, paused or stopping.
            best *= not ('Timeout' in name and _SILENT & world.faults.facts)
            why = f'{name}: {error}'
            self._endings[index] = Ending(action, 'REFUSED', why, best)
            if 'as' in line and name in ('Forbidden', 'InvalidEncryptionKey'):
                self._judge.line = index
                self._judge.note(4, 'the stack', 'cannot be deleted so', why)
            # An engine that died or was slow may have begun it all the same.
            if 'Timeout' not in name:
                return
            self._judge.line = index  # to which its findings belong
            index = None  # so that its ending stays REFUSED
        self._pending = index, action, best
        self._has_snapshot |= action == 'snapshot'
        if given:
            self._earlier_parts, self._parts = self._parts, parts
            # Where a rollback leads is plain only after a finished operation.
            if status.startswith('ROLLBACK'):
                self._given = self._completed
            self._completed = (
                self._given if status.endswith('COMPLETE') else None
            )
            self._given = given if index is not None else None
            self._judge.given(given.definitions)
        elif action == 'abandon':
            self._is_abandoned = True
        elif action in ('delete', 'retain'):
            self._judge.given({})

    def _retain_what_failed(self):
        rows = self._world.database.resources()
        stacks = {row.stack_id for row in rows}
        ids = {
            row.object_id
            for row in rows
            if (row.action, row.status) == ('DELETE', 'FAILED')
        } - stacks
        # A retained object would still go with what it is a part of.
        held = inventory.take(self._world.cloud, self._world.me.id)
        while (
            more := {x for k in ids & held.keys() for x in held[k].parents}
            - ids
        ):
            ids |= more
        for row in rows:
            if row.object_id in ids and (row.action, row.status) != (
                'DELETE',
                'COMPLETE',
            ):
                self._user.signal(row, unset_hook='heat_fixes_retain')
                self._judge.losses.retained.add(row.object_id)

    def _skip(self, seconds):
        """Let a long time pass, in most of which the timers rest."""
        self._world.cluster.timers_rest_until = clock.now + seconds - 60
        clock.sleep(seconds)

    def _settle(self):
        """Wait until Heat is at rest and the faults are over, and judge."""
        world, judge_ = self._world, self._judge
        is_at_rest = self._user.wait(self._patience)
        world.faults.end()
        if not is_at_rest and world.cluster.lacks_the_plugin:
            world.cluster.run_on('plugin')  # as an operator would by now
            is_at_rest = self._user.wait(self._patience)
        if len(world.faults.met) > self._faults_seen:
            self._faults_seen = len(world.faults.met)
            clock.sleep(max(0, world.faults.over_at - clock.now))
            clock.sleep(_SETTLE_SECONDS)
            is_at_rest = is_at_rest and self._user.wait(self._patience)
        clock.sleep(5)
        index, action, best = self._pending or (None, None, 0)
        self._pending, status = None, self._user.status
        if action == 'delete' and not self._user.has_stack:
            status = 'DELETE_COMPLETE'  # though a create's rollback did it
        if index is not None:
            judge_.line = index
            self._endings[index] = Ending(
                action, status, self._user.reason, best
            )
        if not is_at_rest:
            stuck = ', '.join(world.database.stacks_in_progress())
            judge_.note(4, 'the stack', 'does not come to rest', stuck)
        judge_.at_rest(self._has_snapshot)
        self._has_snapshot = False
        if action in ('create', 'update', 'go back', 'cancel'):
            self._judge_completion(status)

    def _judge_completion(self, status):
        if status == 'ROLLBACK_COMPLETE':
            self._given = self._completed
        elif status not in ('CREATE_COMPLETE', 'UPDATE_COMPLETE'):
            return
        if self._given:
            self._judge.completed(
                self._given.definitions, status.startswith('ROLLBACK')
            )

    def _clean_up(self):
        """Delete the stack with no fault, and see what that leaves."""
        world, judge_, last = self._world, self._judge, len(self._history)
        if self._is_abandoned:
            return
        world.cluster.run_on('plugin')
        self._operate(last, {'do': 'delete'}, [])
        self._settle()
        if self._user.has_stack:
            # What is the user's may be in the way, and rightly so.
            held = inventory.take(world.cloud, world.me.id)
            theirs = judge_.excused(held) | world.by_hand.broken
            in_the_way = theirs & held.keys()
            if in_the_way or 'openstack server resume' in self._user.reason:
                world.by_hand.clear_away(in_the_way)
                self._operate(last + 1, {'do': 'delete'}, [])
                self._settle()
        judge_.line = last
        if self._user.has_stack:
            judge_.note(4, 'the stack', 'cannot be deleted', self._user.reason)
            return
        for seconds in (60, _SETTLE_SECONDS, _HOUR, _DAY):
            if judge_.leaks(self._neighbours):
                self._skip(seconds)
                self._skip(_SETTLE_SECONDS * (seconds >= _HOUR))
        judge_.at_rest()
        for subject in judge_.leaks(self._neighbours):
            judge_.note(4, subject, 'is left, and is not reported')
