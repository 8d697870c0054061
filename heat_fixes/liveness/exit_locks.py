"""Proof that an engine process on this host has exited.

Each holds a lock on an empty file for as long as it lives. The kernel frees
the lock when the process ends, however it ends, but not while it is paused.
Without the file, as in a new container, nothing is proved.
"""

import contextlib
import fcntl
import os
import pathlib
import tempfile
import time

_PREFIX = 'heat-fixes-engine-'
_KEEP_SECONDS = 86400


def _path(engine_id: str) -> pathlib.Path:
    return pathlib.Path(tempfile.gettempdir(), _PREFIX + engine_id)


def announce(engine_id: str) -> None:
    with contextlib.suppress(OSError):
        # Locked before it has its name, and never closed.
        held, draft = tempfile.mkstemp()
        fcntl.flock(held, fcntl.LOCK_EX)
        os.rename(draft, _path(engine_id))
    for path in _path('').parent.glob(f'{_PREFIX}*'):
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime < time.time() - _KEEP_SECONDS:
                path.unlink()


def refresh(engine_id: str) -> None:
    """Keep the file from being cleared away."""
    with contextlib.suppress(OSError):
        os.utime(_path(engine_id), follow_symlinks=False)


def has_exited(engine_id: str) -> bool:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with (
        contextlib.suppress(OSError),
        open(os.open(_path(engine_id), flags), 'rb') as file,
    ):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return os.fstat(file.fileno()).st_uid == os.geteuid()
    return False
