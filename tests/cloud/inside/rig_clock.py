"""A wrong wall clock: fast by the seconds in the file ``skew``, if any."""

import datetime
import functools
import time
from pathlib import Path

from oslo_utils import timeutils


def skew():
    if not Path('skew').exists():
        return
    offset = datetime.timedelta(seconds=float(Path('skew').read_text()))
    seconds, utcnow = time.time, timeutils.utcnow
    time.time = lambda: seconds() + offset.total_seconds()
    # Older releases keep an attribute on the function.
    timeutils.utcnow = functools.wraps(utcnow)(
        lambda *args, **how: utcnow(*args, **how) + offset
    )
