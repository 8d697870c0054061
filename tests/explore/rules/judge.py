"""Applies the rules to one run, each time that the stack is at rest."""

import re

from tests.explore.rules import (
    CUT_SHORT,
    EXACT_COPY,
    REPLACED,
    Finding,
    losses,
    matching,
)
from tests.explore.simulation import inventory

_COPIES = 'backup', 'image'
_SILENT_SECONDS = 75  # for rule 6, with room for one slow step
# How a leftover speaks of each kind, if not by that kind's own name.
_WORDS = {
    'backup': 'backups?',
    'floatingip': 'floating ip',
    'image': 'image|action',
    'network': 'net|network|providernet',
    'port': 'port|os.interface',
    'server': 'server|instance',
}


def _word_for(kind):
    words = _WORDS.get(kind, kind.replace('_', ' ?'))
    return rf'\b({words})\b'


class Judge:
    """``world`` is a simulation.run.World."""

    def __init__(self, world):
        self._world, self._hand = world, world.by_hand
        self.losses = losses.Losses(world.owners, world.replaces)
        self.findings = []
        self.line = 0
        self._retaining = set()  # the paths that have had the policy Retain
        self._keeps_copies = False

    def note(self, rule, subject, problem, detail=''):
        finding = Finding(rule, self.line, subject, problem, detail)
        if all(each.key != finding.key for each in self.findings):
            self.findings.append(finding)

    def _held(self):
        return inventory.take(self._world.cloud, self._world.me.id)

    def given(self, definitions):
        """Heat has been asked for these resources, which may be none."""
        self.losses.wanted.append(definitions)
        for path, each in definitions.items():
            self._keeps_copies |= each.policy != 'Delete'
            if each.policy == 'Retain':
                self._retaining.add(path)

    def _note_losses(self, lost):
        unasked = self._hand.deleted | self._world.faults.undone
        for key, path, fate in lost:
            if key not in unasked and key not in self._hand.own:
                self.note(1, path, fate)

    def on_release(self, path):
        self._note_losses(self.losses.before_their_turn(path, self._held()))

    def at_rest(self, is_snapshot=False):
        """Rules 1, 2, 5 and 6."""
        for path in sorted(
            self._world.database.silent_actions(_SILENT_SECONDS)
        ):
            self.note(6, path, 'waited without an event')
        rows = self._world.database.resources()
        self._note_losses(self.losses.look(self._held(), rows, is_snapshot))
        for key, kind, fate in self._hand.harm():
            detail = EXACT_COPY * (key in self._hand.twins)
            self.note(2, f'a {kind} of the user', fate, detail)
        for key, state in self._world.cloud.cinder.states.items():
            if any(state.detaches):
                path = self._world.owners.get(key, 'a volume')
                self.note(5, path, 'had two detaches in flight')

    def _retained(self, held):
        owners = self._world.owners
        ids = {key for key in held if owners.get(key) in self._retaining}
        ids |= self.losses.retained
        if any(path.endswith('_server') for path in self._retaining):
            # Heat leaves the ports that it made for it, even if unplugged.
            ids |= {
                key
                for key, each in held.items()
                if re.search(r'-port-\d+$', each.fields.get('name') or '')
            }
        return ids

    def _reported(self, held, assumed_too):
        """A leftover with no ID stands for any of its kind that had none."""
        ids = set()
        for each in self._world.database.leftovers():
            # A follow-up only watches a volume that may lack its backup.
            is_watched = each['goal'] == 'confirm' and self._keeps_copies
            if each['cause'] == 'Assumed gone' and not (
                assumed_too or is_watched
            ):
                continue
            ids.add(each['physical_id'])
            if each['type'] == 'OS::Neutron::RouterInterface':
                router_id = each['physical_id'].partition(':')[0]
                ids |= {k for k in held if held[k].parents == {router_id}}
            if each['type'] == 'OS::Heat::Stack':  # with all that it has
                ids |= {
                    key
                    for key, it in held.items()
                    if it.kind in ('project', 'trust', 'user')
                    or f'-{each["resource"]}/'
                    in self._world.owners.get(key, '')
                }
            said = f'{each["type"]} {each["why"]}'.lower()
            ids |= {
                key
                for key, it in held.items()
                if not (each['physical_id'] or key in self._world.owners)
                and re.search(_word_for(it.kind), said)
            }
        return ids

    def excused(self, held, assumed_too=True):
        """What may be in the cloud, though no template has it."""
        ids = self._retained(held) | self._reported(held, assumed_too)
        # The user may have given any of them a reason to stay.
        return inventory.with_parts(ids | self._hand.own.keys(), held) | {
            key
            for key, each in held.items()
            if each.kind in _COPIES
            and self._keeps_copies
            or self._is_left_by_template(each)
        }

    def _is_left_by_template(self, each):
        """Nova keeps a volume that it has made, unless it is told not to."""
        return (
            'made_for' in each.fields and not each.fields['goes_with_server']
        )

    def completed(self, definitions, is_rollback):
        """Rule 3."""
        world, held = self._world, self._held()
        self.losses.wanted, self.losses.unhealthy = [definitions], set()
        rows = world.database.resources()
        ids = {row.path: row.object_id for row in rows}
        # What the user or a service has changed, Heat has no reason to notice.
        touched = self._hand.broken | self._hand.deleted
        touched |= {
            row.object_id
            for row in rows
            if row.object_id in world.faults.undone and row.status == 'FAILED'
        }
        parts = {
            each.part
            for path, each in definitions.items()
            if any(world.owners.get(key) == path for key in touched)
        }
        match = matching.Match(definitions, ids, held, world.cloud)
        for path, each in definitions.items():
            for problem in match.problems(path):
                was_cut_short = (path, ids.get(path)) in world.cut_short
                is_renamed = ids.get(path) in self._hand.changed and (
                    problem == 'has another name'
                )
                if not (each.part in parts or is_renamed):
                    self.note(3, path, problem, CUT_SHORT * was_cut_short)
        claimed = {ids.get(path) for path in definitions} | match.parts
        replaced = set()
        if is_rollback:
            kept = {row.object_id for row in rows if row.path in definitions}
            replaced = inventory.with_parts(kept - claimed, held)
        excused = self.excused(held) | inventory.with_parts(touched, held)
        extras = [
            (key, key, 'is there, and not in the template')
            for key in held.keys() - claimed - excused
            if held[key].kind not in _COPIES and not held[key].is_going
        ] + [
            (*pair, 'is attached, and not by the template')
            for pair in inventory.attachments(world.cloud) - match.attachments
            if excused.isdisjoint(pair) and pair[0] in held
        ]
        for key, holder, problem in extras:
            subject = world.owners.get(key, f'a {held[key].kind}')
            self.note(3, subject, problem, REPLACED * (holder in replaced))

    def leaks(self, but_for=()):
        """For rule 4, what a deleted stack has left and should not have."""
        world = self._world
        held = self._held() | inventory.identities(world.cloud)
        # What was only assumed gone is to be deleted once it shows, unless the
        # user may have taken it back. A key pair's name proves nothing.
        hand = self._hand
        excused = self.excused(held, bool(hand.changed or hand.own))
        excused |= {
            k
            for k in self.excused(held) & held.keys()
            if held[k].kind == 'keypair'
        }
        kept = [path.rpartition('/')[2] for path in self._retaining]
        excused |= {  # a guest's login is a part of its server
            key
            for key, each in held.items()
            if each.kind == 'user'
            and any(x in each.fields['name'] for x in kept)
        }
        return sorted(
            world.owners.get(key, f'a {each.kind}')
            for key, each in held.items()
            if key not in excused
            and key not in but_for
            and not each.parents & held.keys()
        )
