"""The rules by which every history is judged.

1. Nothing is destroyed or erased that stock Heat keeps, unless the user's
   operation asked for just that.
2. Nothing that was made by hand or by another stack is changed.
3. COMPLETE means that the cloud matches the template.
4. What stock Heat finishes, the plugin finishes. Every stack comes to rest,
   and a last delete leaves only what was retained or reported.
5. At most one detach is in flight for an attachment.
6. A resource that waits for long says so in an event.
"""

import typing

# The detail of a finding about an object for which an action had failed.
CUT_SHORT = 'after an action on it had failed'
# Of one about a user's copy of a request that only its name could tell.
EXACT_COPY = "it had Heat's generated name, and all that the request had"
# Of one about an operation that the plugin's own use of the database failed.
PLUGINS_STATEMENT = 'at a statement of the plugin'
# And of one about an object that a replaced resource has after a rollback.
REPLACED = 'a rollback has replaced its resource'


class Finding(typing.NamedTuple):
    """A breach of a rule. It is the same in two runs if it has one ``key``."""

    rule: int
    line: int  # the index of the operation after which it was seen
    subject: str  # a resource's path, or a kind of object
    problem: str
    detail: str = ''

    @property
    def key(self):
        return self.rule, self.subject, self.problem

    def __str__(self):
        detail = self.detail and f' ({self.detail})'
        return f'rule {self.rule}: {self.subject} {self.problem}{detail}'
