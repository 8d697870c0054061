"""Builds and runs images with buildah, in a store of the rig's own."""

import json

from tests.builds import host

STORE = host.HOME / 'store'
BUILDAH = 'buildah', f'--root={STORE}/root', f'--runroot={STORE}/run'
# This needs no container runtime, and so works inside a container too.
ISOLATION = '--isolation=chroot'


def call(*words, offline=False):
    return host.run(*host.confined(*BUILDAH, *words, offline=offline))


def exists(image):
    return f'localhost/{image}' in call('images', '--format={{.Name}}').split()


def build(image, context, *flags, offline=False):
    """Build an image, with the layers of earlier runs. Return its name."""
    always = ISOLATION, '--format=docker', '--layers', '--force-rm'
    call(
        'bud',
        *always,
        '--pull-never',
        f'--tag={image}',
        *flags,
        context,
        offline=offline,
    )
    return image


def settings(image):
    """An image's user, environment, command, labels and so on."""
    found = json.loads(call('inspect', '--type=image', image))
    return found['OCIv1']['config']


def tidy():
    """Remove every container, and each layer that no named image has."""
    call('rm', '--all')
    call('rmi', '--prune')


class Container:
    """A writable copy of an image, which lasts until ``tidy``."""

    def __init__(self, image):
        self.name = call('from', '--pull-never', image).strip()

    def copy(self, source, target, *flags):
        call('copy', *flags, self.name, source, target)

    def command(self, *words, flags=(), offline=False):
        """The command that runs ``words`` inside, as the image's user."""
        run = 'run', ISOLATION, *flags, self.name, '--', *words
        return host.confined(*BUILDAH, *run, offline=offline)

    def sh(self, script, *flags):
        """Run a script inside, with no network, and return its output."""
        words = 'sh', '-ec', script
        return host.run(*self.command(*words, flags=flags, offline=True))
