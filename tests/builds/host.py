"""What the builds need of this machine: its tools and its mirrors."""

import ast
import atexit
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cloud import services

HOME = services.RIG / 'builds'
# Each program, and the Debian package that has it.
TOOLS = {
    'buildah': 'buildah',
    'debootstrap': 'debootstrap',
    'git': 'git',
    'ip': 'iproute2',
    'unshare': 'util-linux',
}


def require_tools():
    """Exit with the remedy, unless this machine can run the builds."""
    if os.geteuid():
        sys.exit('These builds need root, for chroot and for mounts.')
    missing = [TOOLS[name] for name in TOOLS if not shutil.which(name)]
    if missing:
        sys.exit(f'Install the tools first: apt install {" ".join(missing)}')


def scratch():
    """A new directory, which lasts until this process ends."""
    directory = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    return Path(directory)


def run(*command, **how):
    """Return a command's standard output. Fail with all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **how
    )
    if done.returncode:
        raise AssertionError(
            f'exit status {done.returncode} from {" ".join(words)}\n'
            f'{done.stdout}{done.stderr}'
        )
    return done.stdout


def confined(*command, offline=False):
    """A command whose mounts and children end with it, however it ends."""
    unshare = ['unshare', '--mount-proc', '--pid', '--kill-child']
    if offline:
        unshare += ['--net', 'sh', '-c', 'ip link set lo up && exec "$@"', '-']
    return [*unshare, *command]


def debian_mirror():
    """The mirror to use, or None to leave the choice to debootstrap."""
    if mirror := os.environ.get('HEAT_FIXES_DEBIAN_MIRROR'):
        return mirror
    if not shutil.which('apt-get'):
        return None
    listed = run(
        'apt-get', 'indextargets', '--format=$(REPO_URI)', 'Label: Debian'
    )
    return next(iter(listed.split()), None)


def pip_volumes():
    """The flags that lend a build the index and the CAs that pip has here."""
    settings = {}
    listed = run(sys.executable, '-m', 'pip', 'config', 'list').splitlines()
    # The environment's settings come last, since they take precedence.
    for line in sorted(listed, key=lambda line: line.startswith(':env:')):
        name, value = line.split('=', 1)
        settings[name.split('.')[-1]] = ast.literal_eval(value)
    lines = ['[global]']
    lines += [
        f'{name} = {settings[name]}'
        for name in ('index-url', 'trusted-host', 'proxy')
        if name in settings
    ]
    conf = scratch() / 'pip.conf'
    flags = [f'--volume={conf}:/etc/pip.conf:ro']
    if cas := settings.get('cert', ssl.get_default_verify_paths().cafile):
        lines.append('cert = /run/host-cas.pem')
        flags.append(f'--volume={cas}:/run/host-cas.pem:ro')
    conf.write_text('\n'.join(lines) + '\n')
    return flags
