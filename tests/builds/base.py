"""What the tests of the images and of the Debian package have in common."""

import json
import unittest

from tests.packaging.base import TRUSTEE

# Each file, link and directory, with its owner, mode, size and time. A
# directory's size and time change with its entries, so they are left out.
LIST_FILES = r"""
find / -xdev \( -path /dev -o -path /proc -o -path /sys -o -path /run \) \
    -prune -o -type d -printf '%p %U:%G %m\n' \
    -o -printf '%p %U:%G %m %s %Ts\n'
"""


class Case(unittest.TestCase):
    maxDiff = None

    def files(self, container):
        """A line on each file in a container, by path."""
        lines = container.sh(LIST_FILES, '--user=0').splitlines()
        # buildah mounts this machine's copies of these.
        lent = '/etc/hostname ', '/etc/hosts ', '/etc/resolv.conf '
        return {line for line in lines if not line.startswith(lent)}

    def check_passes(self, container, *flags):
        """``heat-fixes check`` succeeds with Heat's default plugin_dirs."""
        script = f"""
            echo '{TRUSTEE}' > /tmp/heat.conf
            heat-fixes check --json --config-file /tmp/heat.conf
            rm /tmp/heat.conf
        """
        rows = json.loads(container.sh(script, *flags))['checks']
        self.assertEqual({0}, {row['result'] for row in rows})
