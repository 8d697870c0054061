"""The base images, made from a mirror and an index instead of a registry."""

import functools
import shutil
import tempfile
from pathlib import Path

from tests.builds import buildah, host
from tests.cloud.processes import say
from tests.cloud.services import ROOT

SUITE = 'bookworm'
RECIPES = Path(__file__).with_name('recipes')
PINS = ROOT / 'tests/requirements/heat27.txt'


def debian():
    """A minimal Debian 12."""
    if not buildah.exists(SUITE):
        say(f'bootstrapping Debian {SUITE} (first run only)')
        with tempfile.TemporaryDirectory(dir=host.HOME) as scratch:
            tree = Path(scratch, 'tree')
            command = ['debootstrap', '--variant=minbase', SUITE, tree]
            if mirror := host.debian_mirror():
                command.append(mirror)
            host.run(*host.confined(*command))
            container = buildah.Container('scratch')
            container.copy(tree, '/')
            buildah.call('commit', '--rm', container.name, SUITE)
    return SUITE


def _from_recipe(name, base, *files, flags=()):
    say(f'building the stand-in {name} (slow on the first run)')
    with tempfile.TemporaryDirectory() as context:
        for path in files:
            shutil.copy(path, context)
        shutil.copy(RECIPES / name, f'{context}/Containerfile')
        return buildah.build(name, context, f'--build-arg=BASE={base}', *flags)


@functools.cache
def debian_heat():
    return _from_recipe('debian-heat', debian())


@functools.cache
def debian_engine():
    """Debian's own heat-engine, in the system's Python, with no pip."""
    return _from_recipe('debian-engine', debian_heat())


@functools.cache
def debian_builder():
    """What ``contrib/debian/control`` asks for, and lintian."""
    control = ROOT / 'contrib/debian/control'
    return _from_recipe('debian-builder', debian_heat(), control)


@functools.cache
def openstack_base():
    """In place of Kolla's images base and openstack-base."""
    flags = host.pip_volumes()
    return _from_recipe('openstack-base', debian(), PINS, flags=flags)
