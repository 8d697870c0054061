"""Builds the Dockerfiles that kolla-build renders, on the stand-in base."""

import functools
import shutil
import sys
import tarfile
from importlib import metadata

from tests.builds import buildah, host, source, stand_ins
from tests.cloud.heat import VENV
from tests.cloud.processes import say
from tests.cloud.services import ROOT

CONTRIB = ROOT / 'contrib/kolla'
TAG = 'stand-in'
# The operator's own settings, which our file must not displace.
SITE_CONF = f'[DEFAULT]\nbase = debian\ntag = {TAG}\n'


@functools.cache
def stock_engine():
    """Kolla's heat-engine image, without the plugin."""
    return _build('stock', _render('stock'))


@functools.cache
def engine_with_override():
    """The image that the files in ``contrib/kolla`` make."""
    rendered = _render(
        'override',
        f'--config-file={CONTRIB}/kolla-build.conf',
        f'--template-override={CONTRIB}/template-overrides.j2',
    )
    # kolla-build makes its archives only when it has a container engine.
    with tarfile.open(rendered / 'heat-base/plugins-archive', 'w') as archive:
        archive.add(source.used_checkout(), 'plugins/heat_fixes')
    return _build('override', rendered)


def _render(namespace, *flags):
    scratch = host.scratch()
    site = scratch / 'kolla-build.conf'
    site.write_text(SITE_CONF)
    host.run(
        VENV / 'bin/kolla-build',
        f'--config-file={site}',
        *flags,
        f'--namespace={namespace}',
        f'--work-dir={scratch / namespace}',
        '--template-only',
        '^heat-engine',
    )
    return scratch / namespace / 'docker/heat'


def _build(namespace, rendered):
    base = stand_ins.openstack_base()
    buildah.call('tag', base, f'{namespace}/openstack-base:{TAG}')
    shutil.copy(_heat_sdist(), rendered / 'heat-base/heat-base-archive')
    for name in ('heat-base', 'heat-engine'):
        image = f'{namespace}/{name}:{TAG}'
        say(f'building {image}')
        buildah.build(image, rendered / name, *host.pip_volumes())
    return image


@functools.cache
def _heat_sdist():
    """The source of the Heat that the rig runs, from the package index."""
    version = metadata.version('openstack-heat')
    saved = host.HOME / f'heat-{version}'
    if not any(saved.glob('*.tar.gz')):
        host.run(
            *(sys.executable, '-m', 'pip', 'download', '--no-deps'),
            '--no-binary=openstack-heat',
            f'--dest={saved}',
            f'openstack-heat=={version}',
        )
    return next(saved.glob('*.tar.gz'))
