"""Lays out the plugin's files for the Containerfile: ``stage.py SOURCE ROOT``.

Heat's Python runs this. It does the work of ``pip install --root=ROOT`` with
the standard library alone, since an image may have no pip, no setuptools and
no network. It only adds files, so none of Heat's packages can change.
"""

import compileall
import configparser
import importlib.util
import os
import runpy
import shutil
import sys
from pathlib import Path

COMMAND = Path('/usr/local/bin/heat-fixes')
# This directory is on Heat's default plugin_dirs.
LOADER = Path('/usr/lib/heat/heat_fixes_loader.py')
SCRIPT = """\
#!{python}
import sys
from {module} import {function}
sys.exit({function}())
"""


def read_setup(source):
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(str(source / 'setup.cfg'), encoding='utf-8')
    return setup


def refuse_old_python(setup):
    oldest = setup['options']['python_requires'].lstrip('>=')
    if sys.version_info < tuple(map(int, oldest.split('.'))):
        sys.exit(
            f'heat_fixes needs Python {oldest} or later, but Heat runs on '
            f'{sys.version.split()[0]} in this image.'
        )


def refuse_second_install():
    """A layer of added files cannot remove another release's modules."""
    sys.path.pop(0)  # this script's directory, which may hold the source
    if importlib.util.find_spec('heat_fixes'):
        sys.exit('This image has heat_fixes already. Use one without it.')


def heats_site_directory():
    from importlib import metadata  # which an old Python lacks

    try:
        return Path(metadata.distribution('openstack-heat').locate_file(''))
    except metadata.PackageNotFoundError:
        sys.exit(
            f'Heat is not installed for {sys.executable}. Name the Python '
            'of heat-engine with --build-arg PYTHON=PATH.'
        )


def metadata_files(setup, version):
    """The files by which pip and stevedore know the package, by name."""
    options = setup['options']
    fields = [
        'Metadata-Version: 2.1',
        f'Name: {setup["metadata"]["name"]}',
        f'Version: {version}',
        f'Summary: {setup["metadata"]["description"]}',
        f'License: {setup["metadata"]["license"]}',
        f'Requires-Python: {options["python_requires"]}',
    ]
    fields += [
        f'Requires-Dist: {n}' for n in options['install_requires'].split()
    ]
    groups = setup['options.entry_points'].items()
    return {
        'METADATA': '\n'.join(fields) + '\n',
        'entry_points.txt': ''.join(f'[{g}]{lines}\n' for g, lines in groups),
    }


def command_script(setup):
    entry = setup['options.entry_points']['console_scripts']
    module, function = entry.split('=')[1].strip().split(':')
    return SCRIPT.format(
        python=sys.executable, module=module, function=function
    )


class Tree:
    """The files to add to the image, under a directory that stands for /."""

    def __init__(self, root):
        self.root = root
        self.files = []

    def staged(self, path):
        # Resolved, so that no directory takes the place of a link.
        return self.root / path.resolve().relative_to('/')

    def add(self, path, text, mode=0o644):
        target = self.staged(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding='utf-8')
        target.chmod(mode)
        self.files.append(path)

    def keep_directories_as_they_are(self):
        """COPY would give the image's directories our owner and mode."""
        for directory, _, _ in os.walk(self.root):
            real = '/' / Path(directory).relative_to(self.root)
            if real.exists():
                os.chown(directory, real.stat().st_uid, real.stat().st_gid)
                shutil.copymode(real, directory)


def main(source, root):
    setup = read_setup(source)
    refuse_old_python(setup)
    refuse_second_install()
    site = heats_site_directory()
    package = source / 'heat_fixes'
    version = runpy.run_path(str(package / '__init__.py'))['__version__']
    info = site / f'heat_fixes-{version}.dist-info'

    os.umask(0o022)
    tree = Tree(root)
    for module in sorted(package.rglob('*.py')):
        tree.add(site / module.relative_to(source), module.read_text('utf-8'))
    tree.add(LOADER, (package / 'plugin' / LOADER.name).read_text('utf-8'))
    tree.add(COMMAND, command_script(setup), 0o755)
    for name, text in metadata_files(setup, version).items():
        tree.add(info / name, text)
    recorded = [*tree.files, info / 'RECORD']
    tree.add(
        info / 'RECORD',
        ''.join(f'{os.path.relpath(path, site)},,\n' for path in recorded),
    )
    # The engine's user cannot write the compiled files later.
    compileall.compile_dir(tree.staged(site), ddir=site, quiet=1)
    tree.keep_directories_as_they_are()


if __name__ == '__main__':
    main(*map(Path, sys.argv[1:]))
