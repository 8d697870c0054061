"""Times the watchdog's round, and then ``heat-fixes stacks``.

Runs in the directory of a Heat on MariaDB.
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
import types
import uuid
from pathlib import Path

from heat_fixes import compat


def listing(expected):
    """Seconds for the command, from its start to its exit."""
    command = Path(sys.executable).with_name('heat-fixes')
    began = time.monotonic()
    printed = subprocess.run(
        [command, 'stacks', '--config-file', 'heat.conf'],
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    assert printed.count('CREATE_FAILED') == expected, printed[:1000]
    return time.monotonic() - began


def main():
    compat.choose_threads()
    from oslo_config import cfg
    from oslo_utils import timeutils

    from heat_fixes.engine import db
    from heat_fixes.engine.hangs import watchdog

    cfg.CONF(['--config-file', 'heat.conf'], project='heat')
    models = compat.database('models')
    me = types.SimpleNamespace(engine_id='me')

    def insert(model, rows):
        with compat.database('api').get_engine().begin() as connection:
            connection.execute(model.__table__.insert(), rows)

    def add(count, status):
        ids = [str(uuid.uuid4()) for _ in range(count)]
        row = {'action': 'CREATE', 'status': status}
        stack = {
            'raw_template_id': 1,
            'convergence': True,
            'disable_rollback': True,
            'current_deps': {'edges': [[[n, True], None] for n in range(20)]},
            **row,
        }
        insert(
            models.Stack,
            [{'id': s, 'current_traversal': s, **stack} for s in ids],
        )
        if status == 'FAILED':
            insert(
                models.Resource,
                [
                    {'stack_id': s, 'root_stack_id': s, 'name': 'r', **row}
                    for s in ids
                ],
            )
        if status == 'IN_PROGRESS':
            held = {'name': 'r', 'engine_id': 'e0', **row}
            insert(models.Resource, [{'stack_id': s, **held} for s in ids])
            point = {'is_update': True, 'atomic_key': 0}
            insert(
                models.SyncPoint,
                [
                    {'entity_id': e, 'stack_id': s, 'traversal_id': s, **point}
                    for s in ids
                    for e in (db.CALLER, s, *map(str, range(20)))
                ],
            )

    def seconds():
        """For a round that reads every stack's row, and for the others."""
        importlib.reload(watchdog)  # so that it remembers no earlier round
        rounds = []
        for _ in range(6):
            began = time.monotonic()
            watchdog.scan(me)
            rounds.append(time.monotonic() - began)
        return rounds[0], statistics.median(rounds[1:])

    insert(models.RawTemplate, [{'id': 1}])
    for _ in range(10):
        add(10_000, 'COMPLETE')
    engine = dict.fromkeys(('host', 'hostname', 'binary', 'topic'), '')
    engine |= {'report_interval': 600, 'updated_at': timeutils.utcnow()}
    insert(
        models.Service, [{'engine_id': f'e{n}', **engine} for n in range(48)]
    )
    seconds()
    rows = [[0, *seconds()]]
    for more, total in ((200, 200), (1800, 2000)):
        add(more, 'IN_PROGRESS')
        rows.append([total, *seconds()])
    add(10_000, 'FAILED')
    print(json.dumps([rows, listing(10_000)]))


if __name__ == '__main__':
    main()
