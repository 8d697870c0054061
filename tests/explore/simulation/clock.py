"""Puts a whole process on simulated time, and makes its chances repeatable.

Import it before Heat, since some libraries keep the functions that they find.
"""

import contextlib
import datetime
import hashlib
import random
import time
import types
import uuid

from tests.fake.clock import Clock

clock = Clock(began=1_800_000_000)
_ids = random.Random(0)


def seed(number):
    random.seed(number)
    _ids.seed(number)


class _Datetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.fromtimestamp(clock.time(), tz)

    @classmethod
    def utcnow(cls):
        return cls.now(datetime.timezone.utc).replace(tzinfo=None)


class _Lock:
    """For a lock that is held during a call, while other tasks run."""

    _is_held = False

    def __enter__(self):
        while self._is_held:
            clock.sleep(0.5)
        self._is_held = True

    def __exit__(self, *error):
        self._is_held = False


def install():
    time.time, time.monotonic = clock.time, clock.monotonic
    time.sleep = clock.sleep
    uuid.uuid4 = lambda: uuid.UUID(int=_ids.getrandbits(128), version=4)
    derive = hashlib.pbkdf2_hmac  # whose rounds are slow on purpose
    hashlib.pbkdf2_hmac = lambda name, key, salt, rounds, size: derive(
        name, key, salt, 1, size
    )

    from glanceclient.common import utils as glance_utils
    from keystoneauth1 import _utils
    from keystoneauth1.identity import base
    from oslo_utils import timeutils

    dates = types.SimpleNamespace(**{**vars(datetime), 'datetime': _Datetime})
    _utils.datetime = dates
    timeutils.utcnow = lambda with_timezone=False: (
        _Datetime.now(datetime.timezone.utc)
        if with_timezone
        else _Datetime.utcnow()
    )
    timeutils.utcnow.override_time = None
    timeutils.now = clock.monotonic  # for the waits of a legacy delete
    base.threading = types.SimpleNamespace(Lock=_Lock)
    glance_utils._memoized_property_lock = contextlib.nullcontext()
