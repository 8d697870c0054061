"""Builds ``contrib/Containerfile``, always with no network."""

import functools
import itertools

from tests.builds import buildah, source
from tests.cloud.processes import say

_numbers = itertools.count(1)


@functools.cache
def add_plugin(base, *flags):
    """Return the name of an image that is ``base`` with the plugin."""
    say(f'adding the plugin to {base}')
    checkout = source.used_checkout()
    return buildah.build(
        f'with-plugin-{next(_numbers)}',
        checkout,
        f'--file={checkout}/contrib/Containerfile',
        f'--build-arg=BASE={base}',
        *flags,
        offline=True,
    )
