"""The released names of what is now in ``ownership``."""

from heat_fixes.resources.ownership import data, find
from heat_fixes.resources.ownership import deletion_pending as are_going
from heat_fixes.resources.ownership import will_be_deleted as is_doomed

__all__ = ['are_going', 'data', 'find', 'is_doomed']
