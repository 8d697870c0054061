"""One plan on one side, judged by what the services hold."""

import collections
import contextlib
import threading
import time

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.api import ApiError
from tests.cloud.heat import Heat
from tests.cloud.processes import wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant
from tests.differential import plan as plans

HEARTBEAT = 15
SETTINGS = {'DEFAULT.periodic_interval': HEARTBEAT}
PAUSE_SECONDS = 2 * HEARTBEAT + 3
# How long an action is drawn out, for the fault to find it under way.
HOLD_SECONDS = {'paused engine': 15, 'skewed clock': 40}
PATIENCE = 300


class Side:
    """Stock Heat, or Heat with the plugin: engines on one database."""

    def __init__(self, cloud, plugin, faults):
        self.cloud = cloud
        # Stock Heat can hang. Giving up on it early can only excuse the
        # plugin, so a slow machine never fails a seed this way.
        self.patience = PATIENCE if plugin else 45
        self.pausing = threading.Lock()
        self.usual = cloud.heat(SETTINGS, plugin=plugin)
        # The usual engine watches these, and is an hour ahead of one.
        self.special = {
            fault: Heat(
                cloud, SETTINGS, plugin=plugin, beside=self.usual, skew=skew
            )
            for fault, skew in (('paused engine', 0), ('skewed clock', -3700))
            if fault in faults
        }


class Trial:
    """``harm`` counts objects, by what happened to them and their kind."""

    def __init__(self, side, plan):
        self.side, self.plan = side, plan
        self.heat = side.special.get(plan.fault, side.usual)
        self.me = Tenant(side.cloud)
        self.owner = self.me.api
        self.before = plans.resources(plan.before)
        self.after = plans.resources(plan.after)
        self.stack = self.rule = None
        self.ending = ''
        self.finished = False
        self.harm = collections.Counter()

    def run(self):
        plan = self.plan
        pauses = plan.fault == 'paused engine'
        with self.side.pausing if pauses else contextlib.nullcontext():
            precious = self._prepare()
            complete = self._act()
            held = self._census()
            self._count('deleted', _kinds(precious - held))
            found, wanted = _kinds(held), plans.objects(plan.after)
            if complete:
                self._count('left or doubled', found - wanted)
                self._count('lacks', wanted - found)
            elif plan.fault != 'invisible server':
                most = plans.objects(plan.before + plan.after)
                self._count('left or doubled', found - most)
            self.finished = complete and found == wanted
            self._clean_up(deleted=complete and plan.action == 'delete')
            self._count('leaked', _kinds(self._census()))
        return self

    def _count(self, what, kinds):
        self.harm.update({f'{what} {kind}': n for kind, n in kinds.items()})

    def _prepare(self):
        """Make the stack, and give the objects that the action must keep."""
        plan, keep = self.plan, ['kept'] * (self.plan.action == 'update')
        if seconds := HOLD_SECONDS.get(plan.fault):
            self.before['hold'] = t.pause(delete=seconds)
            self.after['hold'] = t.pause(create=seconds, update=seconds)
            if plan.action == 'update':
                self.before['hold'] = t.pause(value='old')
        if plan.fault == 'invisible server':
            self.owner = self.me.add_admin()
            server = Tenant(self.side.cloud).new_server()
            self.before['lent'] = t.volume()
            self.before['lent-attachment'] = t.attachment(server, 'lent')
            keep.append('lent')
        if plan.action == 'create':
            return set()
        self.stack = self._create(self.before)
        status = self.stack.wait(PATIENCE)
        assert status == 'CREATE_COMPLETE', f'{status}: {self.stack.reason}'
        self.stack.api = self.me.api
        return {
            (plans.KINDS[each['resource_type']], each['physical_resource_id'])
            for each in self.stack.resources()
            if each['resource_name'].startswith(tuple(keep))
            and each['resource_type'] in plans.KINDS
        }

    def _create(self, resources):
        return Stack(
            self.heat,
            self.owner,
            resources,
            self.plan.files,
            disable_rollback=not self.plan.rollback,
        )

    def _act(self):
        """Say whether Heat reported the action complete."""
        plan = self.plan
        if plan.lasts:
            window = proxy.Lasting(plan.reply, plans.WINDOW_SECONDS)
            self.rule = self.me.inject(plan.pattern, window, float('inf'))
        elif plan.reply:
            self.rule = self.me.inject(plan.pattern, plan.reply)
        try:
            if plan.action == 'create':
                self.stack = self._create(self.after)
            elif plan.action == 'update':
                self.stack.update(
                    self.after, disable_rollback=not plan.rollback
                )
            else:
                self.stack.delete()
        except ApiError as error:
            self.ending = f'refused: {error}'
            return False
        else:
            if plan.fault == 'paused engine':
                time.sleep(5)
                self.heat.pause(PAUSE_SECONDS)
            status = self._wait()
            self.ending = f'{status}: {self.stack.reason}'
            return status == f'{plan.action.upper()}_COMPLETE'
        finally:
            if self.rule:
                self.rule.end()

    def _wait(self):
        plan = self.plan
        seconds = self.side.patience + HOLD_SECONDS.get(plan.fault, 0)
        status = self.stack.wait(seconds, (plan.action.upper(), 'ROLLBACK'))
        if plan.rollback and status in ('CREATE_FAILED', 'UPDATE_FAILED'):
            return self.stack.wait(seconds, 'ROLLBACK')
        return status

    def _clean_up(self, deleted):
        """Delete the stack, as its owner and with no fault."""
        if deleted or not self.stack:
            return
        self.stack.delete(self.owner)

        # The status may still be that of an earlier, failed delete.
        def gone():
            return self.stack.status() == 'DELETE_COMPLETE'

        with contextlib.suppress(AssertionError):
            wait_for(gone, 'the delete', self.side.patience, every=2)

    def _census(self):
        """The kind and ID of every object in the project."""
        # Cinder lists another project's attachments only to an admin.
        api, mine = self.owner, f'?project_id={self.me.id}'
        volumes = api.get('cinder', '/volumes/detail')
        found = {
            'server': api.get('nova', '/servers/detail'),
            'volume': volumes,
            'attachment': [each for each in volumes if each['attachments']],
        } | {
            kind: api.get('neutron', f'/{kind}s{mine}')
            for kind in ('network', 'subnet', 'port')
        }
        return {
            (kind, each['id'])
            for kind, listed in found.items()
            for each in listed
            if each.get('status') != 'DELETED'
        }


def _kinds(objects):
    return collections.Counter(kind for kind, _ in objects)


def verdict(stock, plugin):
    """Each way in which the plugin did worse."""
    worse = [f'{what} ({n})' for what, n in (plugin.harm - stock.harm).items()]
    if stock.finished and not plugin.finished:
        worse.append('did not finish what stock Heat finished')
    if plugin.finished and plugin.rule and not plugin.rule.hits:
        worse.append('never met the fault')
    return worse
