"""Times the watchdog's round. Runs in the directory of a Heat on MariaDB."""

import json
import time
import types
import uuid

from heat_fixes import compat


def main():
    compat.choose_threads()
    from oslo_config import cfg

    from heat_fixes.engine import watchdog

    cfg.CONF(['--config-file', 'heat.conf'], project='heat')
    models = compat.database('models')
    me = types.SimpleNamespace(engine_id='me')

    def insert(model, rows):
        with compat.database('api').get_engine().begin() as connection:
            connection.execute(model.__table__.insert(), rows)

    def add(count, status):
        ids = [str(uuid.uuid4()) for _ in range(count)]
        row = {'action': 'CREATE', 'status': status}
        stack = {'raw_template_id': 1, 'convergence': True, **row}
        insert(
            models.Stack,
            [{'id': each, 'disable_rollback': True, **stack} for each in ids],
        )
        if status == 'IN_PROGRESS':
            held = {'name': 'r', 'engine_id': 'me', **row}
            insert(models.Resource, [{'stack_id': s, **held} for s in ids])

    def seconds():
        began = time.monotonic()
        for _ in range(5):
            watchdog.scan(me)
        return (time.monotonic() - began) / 5

    insert(models.RawTemplate, [{'id': 1}])
    add(100_000, 'COMPLETE')
    rows = [[0, seconds()]]
    for more, total in ((200, 200), (1800, 2000)):
        add(more, 'IN_PROGRESS')
        rows.append([total, seconds()])
    print(json.dumps(rows))


if __name__ == '__main__':
    main()
