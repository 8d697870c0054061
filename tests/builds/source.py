"""The plugin's source, in the forms from which an operator builds."""

import functools
import shutil
import sys

from tests.builds import host
from tests.cloud.services import ROOT


def copy(target):
    """Copy the working tree, without what git ignores."""
    wanted = '--cached', '--others', '--exclude-standard'
    for name in host.run('git', 'ls-files', *wanted, cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    return target


@functools.cache
def used_checkout():
    """A copy with an old module in ``build/``, and only its owner's rights."""
    checkout = copy(host.scratch() / 'heat_fixes')
    stale = checkout / 'build/lib/heat_fixes/removed.py'
    stale.parent.mkdir(parents=True)
    stale.touch()
    host.run('chmod', '-R', 'go=', checkout)
    return checkout


def modules():
    """The path of each of the plugin's modules, from the package's parent."""
    found = (ROOT / 'heat_fixes').rglob('*.py')
    return sorted(str(path.relative_to(ROOT)) for path in found)


def sdist():
    directory = host.scratch()
    build = sys.executable, '-m', 'uv', 'build', '--sdist'
    host.run(*build, '--out-dir', directory, copy(directory / 'source'))
    (tarball,) = directory.glob('*.tar.gz')
    return tarball
