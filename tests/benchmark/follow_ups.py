"""Times a round of 10,000 follow-ups for a service that is away.

Runs in the directory of a Heat that has one follow-up, and copies that.
"""

import time
import uuid

from heat_fixes import compat

STACKS, FOR_EACH = 1000, 10


def main():
    compat.choose_threads()
    from heat.engine import resources
    from oslo_config import cfg

    from heat_fixes import database
    from heat_fixes.follow_ups import rounds, store, trust

    cfg.CONF(['--config-file', 'heat.conf'], project='heat')
    resources.initialise()
    models = compat.database('models')

    def copy(model, changes):
        (row,) = database.rows(model.__table__.select())
        with compat.database('api').get_engine().begin() as connection:
            rows = [{**row._mapping, **each} for each in changes]
            connection.execute(model.__table__.insert(), rows)

    (first,) = store.followed()
    ids = [str(uuid.uuid4()) for _ in range(STACKS)]
    copy(models.Stack, [{'id': each} for each in ids])
    copy(
        models.UserCreds,
        [{'id': None, 'username': trust.KEPT + x} for x in ids],
    )
    store.put(first.closed('copied'))
    for stack_id in ids * FOR_EACH:
        leftover = first.leftover._replace(
            stack_id=stack_id, physical_id=str(uuid.uuid4())
        )
        due = first._replace(id=leftover.physical_id, leftover=leftover)
        store.put(due.with_follow_up(due=0))
    time.sleep(rounds.INTERVAL)
    began = time.monotonic()
    assert rounds.run(engine=None)
    seconds = time.monotonic() - began
    print(len(store.followed()), seconds)


if __name__ == '__main__':
    main()
