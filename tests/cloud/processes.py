"""Child processes that cannot outlive the rig, and ports for them."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

HOST = '127.0.0.1'
_STARTED = time.monotonic()
_ports = set()


def say(message):
    line = f'[{time.monotonic() - _STARTED:6.1f}s] {message}\n'
    print(line, end='', flush=True)  # one write, as threads share the output


def free_port():
    """Pick below the ephemeral range, where no client can take it first."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind((HOST, port))
            if port not in _ports:
                _ports.add(port)
                return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_for(condition, what, seconds=120, every=0.3):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f'waited {seconds} s for {what}')
        time.sleep(every)
    return result


class Supervisor:
    """Starts every process of one run, and ends them all."""

    def __init__(self, logs):
        self.logs = logs
        self._children = set()
        self._lock = threading.Lock()
        self._reaper = subprocess.Popen(
            [sys.executable, '-I', Path(__file__).with_name('reaper.py')],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def start(self, name, command, home, **variables):
        # Nothing inherited may point a service at another cloud.
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith('OS_') and not key.lower().endswith('_proxy')
        }
        env.update(variables, PYTHONUNBUFFERED='1')
        log = self.logs / f'{name}.log'
        with self._lock, log.open('ab') as output:
            if self._reaper.stdin.closed:
                raise RuntimeError('the rig is shutting down')
            child = Child(
                [str(word) for word in command],
                cwd=home,
                env={key: str(value) for key, value in env.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            self._reaper.stdin.write(b'+%d\n' % child.pid)
            self._children.add(child)
        child.log = log
        return child

    def run(self, name, command, home, **variables):
        child = self.start(name, command, home, **variables)
        failed = child.wait()
        self.kill(child)
        if failed:
            raise child.failure()

    def kill(self, child):
        with self._lock:
            if child in self._children:
                self._children.remove(child)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                self._reaper.stdin.write(b'-%d\n' % child.pid)
        child.wait()

    def close(self):
        with self._lock:
            children, self._children = self._children, set()
            self._reaper.stdin.close()
        for process in (self._reaper, *children):
            process.wait()


class Child(subprocess.Popen):
    log = None

    def failure(self):
        tail = self.log.read_text(errors='replace').splitlines()[-30:]
        return RuntimeError('\n'.join([f'see {self.log}:', *tail]))

    def wait_until(self, ready):
        wait_for(lambda: self.poll() is not None or ready(), self.log, 300)
        if self.poll() is not None:
            raise self.failure()

    def wait_for_port(self, port):
        self.wait_until(lambda: listening(port))
