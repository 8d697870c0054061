"""Lets an engine process say that it has been told to stop.

After SIGTERM, an engine of Heat 18 to 27 stops answering pings, and works on
until it has finished or is killed. Its heartbeat comes once a minute by
default, so it takes minutes to notice that kill. A *leaving* engine therefore
marks its row in Heat's ``service`` table, and writes a heartbeat every second.

The mark is in the row's topic, which Heat only displays. An engine of another
release thus sees nothing but a quicker heartbeat.
"""

import sqlalchemy as sql
from oslo_log import log as logging
from oslo_utils import timeutils

from heat_fixes import compat, database

LOG = logging.getLogger(__name__)

# The topic in a leaving engine's row.
TOPIC = 'engine.leaving'
# After this many seconds without a heartbeat, its work may be resumed.
SILENCE_ALLOWED = 9
# The seconds between two of its heartbeats.
INTERVAL = 1


def beat(engine_id: str) -> None:
    """Mark an engine's row as leaving, with the time. Log any error."""
    service = compat.database('models').Service
    statement = (
        sql.update(service)
        .where(service.engine_id == engine_id)
        .values(topic=TOPIC, updated_at=timeutils.utcnow())
    )
    try:
        database.write(statement)
    except Exception as error:  # which would else end the timer
        LOG.warning('A heartbeat could not be written: %s', error)
