"""Kill the rig's process groups when the rig goes, however it goes.

The rig writes ``+PGID`` or ``-PGID`` lines to standard input. The pipe closes
when the rig exits, even on SIGKILL.
"""

import contextlib
import os
import signal
import sys


def main():
    groups = set()
    for line in sys.stdin:
        change = groups.add if line[0] == '+' else groups.discard
        change(int(line[1:]))
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


if __name__ == '__main__':
    main()
