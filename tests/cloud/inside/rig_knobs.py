"""How a scenario steers the fake drivers: a JSON file for each object."""

import json
import threading
from pathlib import Path

_lock = threading.Lock()


def _path(object_id):
    return Path('../knobs', f'{object_id}.json')


def read(object_id):
    path = _path(object_id)
    return json.loads(path.read_text()) if path.exists() else {}


def count_down(object_id, name):
    """Use up one of a counted knob, and say whether there was one."""
    with _lock:
        knobs = read(object_id)
        if not knobs.get(name):
            return False
        knobs[name] -= 1
        draft = _path(object_id).with_suffix('.draft')
        draft.write_text(json.dumps(knobs))
        draft.replace(_path(object_id))
        return True
