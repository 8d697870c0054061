"""The rig leaves no process behind."""

import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.cloud.processes import wait_for
from tests.cloud.services import ROOT

RIG = """
import pathlib, sys, time
from tests.cloud.processes import Supervisor
home = pathlib.Path(sys.argv[1])
supervisor = Supervisor(home)
print(supervisor.start('child', ['sleep', '300'], home).pid, flush=True)
time.sleep(300)
"""


def is_running(pid):
    try:
        return ') Z ' not in Path(f'/proc/{pid}/stat').read_text()
    except OSError:
        return False


class Rig(unittest.TestCase):
    def test_children_die_even_if_the_rig_is_killed(self):
        home = tempfile.mkdtemp()
        self.addCleanup(shutil.rmtree, home)
        command = [sys.executable, '-c', RIG, home]
        with subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE
        ) as rig:
            child = int(rig.stdout.readline())
            self.assertTrue(is_running(child))
            rig.send_signal(signal.SIGKILL)
        wait_for(lambda: not is_running(child), 'the child to die', 30)
