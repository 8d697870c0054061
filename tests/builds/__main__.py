"""Runs modules of this package, or their tests: ``test_image.Containerfile``.

The builds share a store, so one that starts during another waits for it.
"""

import fcntl
import sys
import unittest

from tests.builds import buildah, host


def main(names):
    host.require_tools()
    host.HOME.mkdir(parents=True, exist_ok=True)
    with (host.HOME / 'lock').open('w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            tests = [f'tests.builds.{name}' for name in names]
            unittest.main(None, argv=['builds', '--verbose', *tests])
        finally:
            buildah.tidy()


if __name__ == '__main__':
    main(sys.argv[1:] or sys.exit(__doc__))
