"""Reads Heat's database as an onlooker, whom no fault meets and no one counts.

It reads what is stored, so it works with every release of the plugin.
"""

import json
import re
import typing

from heat.tests import utils

_SHORT_ID = re.compile(r'-[a-z2-7]{12}(?=-|\*?$)|\*$')
_COLUMNS = 's.name, r.name, s.id, nova_instance, r.action, r.status'
_RESOURCES = 'resource r JOIN stack s ON s.id = r.stack_id'


def path_of(stack_name, resource_name):
    """A resource's name in every run, such as ``stack-a-0/a_server``."""
    return f'{_SHORT_ID.sub("", stack_name)}/{resource_name}'


class Row(typing.NamedTuple):
    """A resource of a stack that has not been deleted."""

    path: str
    name: str
    stack_id: str
    object_id: str
    action: str
    status: str


def _row(columns):
    return Row(path_of(*columns[:2]), *columns[1:])


class Database:
    def __init__(self):
        self._connection = utils.get_engine().raw_connection()

    def _rows(self, query, *values):
        return self._connection.cursor().execute(query, values).fetchall()

    def clear(self):
        self._rows('PRAGMA foreign_keys = OFF')
        for (table,) in self._rows(
            'SELECT name FROM sqlite_master WHERE type = ?', 'table'
        ):
            self._rows(f'DELETE FROM "{table}"')
        self._connection.commit()
        self._rows('PRAGMA foreign_keys = ON')

    def stack(self, name):
        """The ID, status and reason of the last stack of a name."""
        found = self._rows(
            "SELECT id, action || '_' || status, status_reason FROM stack "
            'WHERE name = ? ORDER BY rowid DESC',
            name,
        )
        return found[0] if found else (None, 'DELETE_COMPLETE', '')

    def has_stack(self, name):
        query = 'SELECT 1 FROM stack WHERE name = ? AND deleted_at IS NULL'
        return bool(self._rows(query, name))

    def stack_name(self, stack_id):
        return self._rows('SELECT name FROM stack WHERE id = ?', stack_id)[0][
            0
        ]

    def stacks_in_progress(self):
        """A legacy update's backup stack is in progress for good."""
        found = self._rows(
            'SELECT name FROM stack WHERE status = ? AND NOT backup '
            'AND deleted_at IS NULL',
            'IN_PROGRESS',
        )
        return [_SHORT_ID.sub('', name) for (name,) in found]

    def has_unfinished_work(self):
        """Whether a stack is in progress, or the plugin has a record."""
        return self._rows(
            "SELECT 1 FROM stack WHERE status = 'IN_PROGRESS' AND NOT backup "
            'UNION SELECT 1 FROM sync_point '
            "UNION SELECT 1 FROM user_creds WHERE username LIKE 'heat_fixes%'"
        )

    def resources(self):
        """The oldest first."""
        found = self._rows(
            f'SELECT {_COLUMNS} FROM {_RESOURCES} WHERE s.deleted_at IS NULL '
            'ORDER BY NOT s.backup, r.id'
        )
        return list(map(_row, found))

    def hooks(self):
        """Each resource that a hook holds, with the hook."""
        found = self._rows(
            f'SELECT {_COLUMNS}, d.key FROM {_RESOURCES} JOIN resource_data d '
            "ON d.resource_id = r.id WHERE d.key LIKE 'pre-%'"
        )
        return [(_row(each[:-1]), each[-1]) for each in found]

    def deployments(self):
        """The ID, server and action of each that waits for its guest."""
        return self._rows(
            'SELECT id, server_id, action FROM software_deployment '
            "WHERE status = 'IN_PROGRESS'"
        )

    def leftovers(self):
        """What ``heat-fixes leftovers`` lists."""
        found = self._rows(
            'SELECT input_data FROM sync_point WHERE entity_id LIKE ? '
            'OR entity_id LIKE ?',
            'heat_fixes_leftover%',
            'heat_fixes_follow_up%',
        )
        return [
            data.get('leftover', data) | {'goal': _goal(data)}
            for data in (json.loads(text) for (text,) in found)
            if data.get('state') != 'closed' and data.get('is_listed', True)
        ]

    def silent_actions(self, seconds):
        """The path of each resource whose action was long and silent."""
        began, silent = {}, set()
        for *names, status, reason, at in self._rows(
            'SELECT s.name, resource_name, resource_status, '
            "resource_status_reason, strftime('%s', e.created_at) + 0 "
            'FROM event e JOIN stack s ON s.id = e.stack_id '
            'WHERE s.name != resource_name ORDER BY e.id'
        ):
            path = path_of(*names)
            if at - began.pop(path, at) > seconds:
                silent.add(path)
            if (status, reason) == ('IN_PROGRESS', 'state changed'):
                began[path] = at
        return silent

    def events(self):
        return self._rows(
            'SELECT e.created_at, resource_name, resource_action, '
            'resource_status, resource_status_reason FROM event e ORDER BY id'
        )


def _goal(record):
    return (record.get('follow_up') or {}).get('goal')
