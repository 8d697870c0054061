"""Proves that an engine process on this host has exited.

Each process holds an *exit lock*, which is a lock on an empty file in the
temporary directory, for as long as it lives. The kernel frees the lock when
the process ends, however it ends, but not while the process is paused. Without
the file, as on another host or in a new container, nothing is proved.
"""

import contextlib
import fcntl
import os
import pathlib
import tempfile
import time

_PREFIX = 'heat-fixes-engine-'
# For how long after its last refresh an engine's file is kept: one day.
_KEEP_SECONDS = 86400


def _path(engine_id: str) -> pathlib.Path:
    return pathlib.Path(tempfile.gettempdir(), _PREFIX + engine_id)


def announce(engine_id: str) -> None:
    """Take this process's exit lock, and remove the files of old engines.

    An error is ignored, because a missing file only means a missing proof.
    """
    with contextlib.suppress(OSError):
        # The file gets its name only once it is locked, or another engine
        # could take this one to have exited. The descriptor is never closed.
        descriptor, temporary_path = tempfile.mkstemp()
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.rename(temporary_path, _path(engine_id))
    _remove_old_files()


def _remove_old_files() -> None:
    for path in pathlib.Path(tempfile.gettempdir()).glob(f'{_PREFIX}*'):
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime < time.time() - _KEEP_SECONDS:
                path.unlink()


def refresh(engine_id: str) -> None:
    """Touch a live engine's file, so that it is not removed as an old one."""
    with contextlib.suppress(OSError):
        os.utime(_path(engine_id), follow_symlinks=False)


def has_exited(engine_id: str) -> bool:
    """Return whether an engine's file exists here, and its lock is free.

    Any local user can write to the temporary directory. A symbolic link or
    another user's file therefore proves nothing, and a FIFO cannot block.
    """
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with (
        contextlib.suppress(OSError),
        open(os.open(_path(engine_id), flags), 'rb') as file,
    ):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return os.fstat(file.fileno()).st_uid == os.geteuid()
    return False
