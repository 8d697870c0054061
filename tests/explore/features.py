"""Chooses which of the plugin's features are off in a history.

A line with ``features_off`` stands for a new heat.conf: every engine that
starts from then on has those features off, and all others on.
"""

import random

from tests.explore import generator, template

# All but core. They are repeated here because the plugin must not be imported
# before ``--source`` has said which copy of it to use.
OPTIONAL = (
    'hangs',
    'create_recovery',
    'resume',
    'blockers',
    'delete_cleanup',
    'updates',
    'performance',
)
_FIXED = {'core': OPTIONAL} | {f'no-{name}': (name,) for name in OPTIONAL}
_IN_TURN = ('core', 'switch', *list(_FIXED)[1:], 'core', 'switch', 'switch')
CHOICES = (*_FIXED, 'switch', 'each')
# The operations during which an engine may be restarted.
_LONG = 'create', 'update', 'go back', 'delete'


def are_chosen(history):
    """Return whether any line of a history switches features."""
    return any('features_off' in line for line in history)


def apply(choice, history, number):
    """Return a history with one of ``CHOICES`` in place of its own features.

    ``number`` is the history's place in its run, from which ``each`` takes its
    choice. The same arguments always give the same result.
    """
    if choice == 'each':
        choice = _IN_TURN[number % len(_IN_TURN)]
    lines = [
        {key: value for key, value in line.items() if key != 'features_off'}
        for line in history
    ]
    if choice == 'switch':
        _add_switches(lines, random.Random(str(lines)))
    else:
        lines[0]['features_off'] = list(_FIXED[choice])
    return lines


def _add_switches(lines, dice):
    """Switch features off in mid-history, and sometimes on again as well."""
    off = _FIXED['core' if dice.random() < 0.5 else dice.choice(list(_FIXED))]
    ends = lines[-1].get('do') in ('delete', 'abandon')
    if not (ends or any(line.get('do') == 'delete' for line in lines)):
        lines.append({'do': 'delete'})
    places = [
        index
        for index, line in enumerate(lines)
        if line.get('do') in _LONG and 'at' not in line
    ]
    # A fault leaves something stored, such as a journal, for the next engine.
    weights = [1 + 2 * _has_a_fault(lines, index) for index in places]
    first, *later = sorted(set(dice.choices(places, weights, k=2)))
    if later and dice.random() < 0.4:
        before, after = (off, ()) if dice.random() < 0.7 else ((), off)
        _switch(lines, later[0], after, dice)  # first, as it may add a line
        _switch(lines, first, before, dice)
        if not before:
            lines[0].setdefault('features_off', list(off))
    else:
        _switch(lines, dice.choice([first, *later]), off, dice)


def _has_a_fault(lines, index):
    return any('fault' in line for line in lines[index + 1 : index + 2])


def _switch(lines, index, off, dice):
    """Restart the engines before the operation at an index, or during it."""
    setting = {'features_off': list(off)}
    if index > 0 and dice.random() < 0.35:
        lines[index] |= setting
        return
    parts = {}
    for line in lines[: index + 1]:
        changes = line.get('parts', {})
        parts = template.merged(parts, changes)
    size = len(template.Template('stack', parts).definitions)
    kind = dice.choice(['restart', 'death'])
    at = generator.point(dice, lines[index]['do'], size, writes_too=False)
    lines.insert(index + 1, {'fault': kind, 'at': at} | setting)
