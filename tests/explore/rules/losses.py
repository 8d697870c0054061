"""Rule 1: which objects have been lost that the user plainly did not ask for.

What is left in doubt here is settled by a run of stock Heat.
"""

import itertools

from tests.explore import template

_COPIES = 'backup', 'image'


class Losses:
    """Compares each look at the cloud with the one before.

    ``owners`` gives the path of the resource that first had each object.
    ``replaces`` says whether Heat replaces a type for a change of a property.
    """

    def __init__(self, owners, replaces):
        self._owners, self._replaces = owners, replaces
        self._before = {}
        self._failed, self._unfinished = set(), set()  # paths, and IDs
        self._snapshots = set()  # the copies that belong to the stack
        # The definitions that Heat has been given since it last completed.
        self.wanted = []
        self.unhealthy, self.retained = set(), set()  # paths, and IDs

    def look(self, held, rows, is_snapshot):
        """Yield the path and the fate of each loss that was not asked for."""
        lost = {
            key: 'was erased' if key in held else 'was destroyed'
            for key, each in self._before.items()
            if key not in held or held[key].content != each.content
        }
        for key, fate in lost.items():
            path = self._path(key, self._before)
            if path and not self._is_asked(key, path, held):
                yield key, path, fate
        if is_snapshot:
            new = held.keys() - self._before.keys()
            self._snapshots |= {k for k in new if held[k].kind in _COPIES}
        self._before = {
            key: each
            for key, each in held.items()
            if not each.is_going and (each.content or each.kind not in _COPIES)
        }
        failed = [row for row in rows if row.status != 'COMPLETE']
        self._failed = {row.path for row in failed}
        self._unfinished = {
            x.object_id for x in failed if x.action == 'CREATE'
        }

    def before_their_turn(self, path, held):
        """Yield what is lost, though a resource that needs it is held."""
        needed = self._needed_by(path)
        alive = {
            self._path(key, held) for key in held if not held[key].is_going
        }
        for key in self._before:
            owner = self._path(key, self._before)
            if owner in needed - alive:
                yield key, owner, 'was destroyed before its turn'

    def _needed_by(self, path):
        """By every template, since Heat may go by any of them."""
        needs = [each[path].needs for each in self.wanted if path in each]
        common = frozenset.intersection(*needs) if needs else ()
        return {path}.union(*map(self._needed_by, common))

    def _path(self, key, held):
        each = held[key]
        if each.kind in _COPIES:
            return f'a finished {each.kind}'
        if server_id := each.fields.get('made_for'):
            owner = self._owners.get(server_id)
            return owner and f'{owner}/disk'
        return self._owners.get(key)

    def _is_asked(self, key, path, held):
        old = self._before[key]
        if key in self.retained:
            return False
        if old.kind in _COPIES:
            return key in self._snapshots and {} in self.wanted
        if key in held:
            server = self._server_of(key) if old.kind == 'volume' else key
            owner = self._owners.get(server)
            return self._differs(owner, {'image'}, self.wanted)
        if (server := self._server_of(key, 'delete_on_termination')) and (
            server not in held and self._owners.get(server)
        ):
            return self._is_asked(server, self._owners[server], held)
        versions = [each[path] for each in self.wanted if path in each]
        policies = {each.policy for each in versions}
        is_copied = 'Snapshot' in policies and any(
            each.kind in _COPIES and each.content == old.content
            for each in held.values()
        )
        if key in self._unfinished:
            return True
        if not ('Delete' in policies or is_copied):
            return False
        if len(versions) < len(self.wanted):
            return True
        # Otherwise it may only give way to another that stands in its place.
        others = {k for k in held if self._path(k, held) == path}
        return bool(others) and (
            self._is_at_stake(path) or bool(others & self._before.keys())
        )

    def _server_of(self, volume_id, flag='id'):
        for key, each in self._before.items():
            listed = each.fields.get(
                'os-extended-volumes:volumes_attached', ()
            )
            if any(x['id'] == volume_id and x[flag] for x in listed):
                return key
        return None

    def _differs(self, path, keys, wanted):
        versions = [each[path] for each in wanted if path in each]
        return any(
            a.type != b.type or a.properties.get(key) != b.properties.get(key)
            for a, b in itertools.combinations(versions, 2)
            for key in keys
        )

    def _is_at_stake(self, path):
        """Whether what Heat has been told makes it replace a resource."""
        if path in self.unhealthy | self._failed:
            return True
        # An update that cannot finish is no reason to lose the old object.
        first, *later = self.wanted
        sound = [first, *(x for x in later if not template.has_typo(x))]
        for version in (each[path] for each in self.wanted if path in each):
            fixed = {
                key: value
                for key, value in version.properties.items()
                if self._replaces(version.type, key)
            }
            if self._differs(path, fixed, sound) or any(
                map(self._is_at_stake, template.refs_in(fixed))
            ):
                return True
        return False
