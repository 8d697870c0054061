"""Makes a failing history as short as it can be.

A run takes about a second, so this tries few candidates: it takes away one
line, part or option at a time, the largest first. It also switches each
feature on again, so that only the features that matter stay off.
"""

_NEEDED = 'do', 'fault', 'shape', 'of', 'seconds', 'must_finish'


def _without(mapping, key):
    return {k: v for k, v in mapping.items() if k != key}


def _cuts(history):
    """Yield a name for each thing that may go, and the history without it."""
    for index in reversed(range(1, len(history))):
        yield (
            ('line', str(history[index])),
            history[:index] + history[index + 1 :],
        )
    for name in {
        name: 0 for line in history for name in line.get('parts', ())
    }:
        yield (
            ('part', name),
            [
                line | {'parts': _without(line['parts'], name)}
                if 'parts' in line
                else line
                for line in history
            ],
        )
    for index, line in enumerate(history):
        for key in sorted(line.keys() - {*_NEEDED, 'parts'}):
            if not (key == 'at' and 'fault' in line):
                yield (index, key), _with(history, index, _without(line, key))
        for name in line.get('features_off', ()):
            others = [each for each in line['features_off'] if each != name]
            changed = line | {'features_off': others}
            yield (index, 'on', name, None), _with(history, index, changed)
        for name, part in line.get('parts', {}).items():
            for key in sorted((part or {}).keys() - _NEEDED):
                parts = line['parts'] | {name: _without(part, key)}
                changed = line | {'parts': parts}
                yield (index, name, key), _with(history, index, changed)


def _with(history, index, line):
    return [*history[:index], line, *history[index + 1 :]]


def shrink(history, still_fails):
    """``still_fails`` is given a candidate, and returns whether it fails."""
    while True:
        tried, before = set(), history
        while cut := next(
            (x for x in _cuts(history) if x[0] not in tried), None
        ):
            tried.add(cut[0])
            if still_fails(cut[1]):
                history = cut[1]
        if len(history) == len(before):
            return history
