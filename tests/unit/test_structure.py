"""The import rules, and the surface that earlier releases made public."""

import ast
import importlib
import importlib.metadata
import pathlib
import sys
import unittest

import heat_fixes
from heat_fixes import features, opts, resource_data, resources

PACKAGE = pathlib.Path(heat_fixes.__file__).parent
# Each may import only those after it.
LAYERS = [
    'commands',
    'engine',
    'resources',
    'follow_ups',
    'clients',
    'kinds',
    'text',
]


def modules():
    """The name and the syntax tree of each."""
    for path in sorted(PACKAGE.rglob('*.py')):
        parts = path.relative_to(PACKAGE.parent).with_suffix('').parts
        yield (
            '.'.join(parts).removesuffix('.__init__'),
            ast.parse(path.read_text()),
        )


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f'{node.module}.{each.name}' for each in node.names)


def layer(name):
    package, part, *_ = f'{name}.'.split('.')
    known = package == 'heat_fixes' and part in LAYERS
    return LAYERS.index(part) if known else None


class Imports(unittest.TestCase):
    def test_they_run_one_way(self):
        for name, tree in modules():
            for other in imports(tree):
                if None not in (layer(name), layer(other)):
                    self.assertLessEqual(
                        layer(name), layer(other), (name, other)
                    )

    def test_what_a_client_uses_needs_no_heat(self):
        free = (
            'heat_fixes.text',
            'heat_fixes.kinds',
            'heat_fixes.commands.osc',
        )
        for name, tree in modules():
            if name == 'heat_fixes' or name.startswith(free):
                for other in imports(tree):
                    if not other.startswith(free):
                        self.assertNotRegex(
                            other, r'^(heat\b|heat_fixes|oslo)', name
                        )

    @unittest.skipIf(sys.version_info < (3, 10), 'cannot map the names')
    def test_each_distribution_is_declared(self):
        owners = importlib.metadata.packages_distributions()
        declared = ' '.join(importlib.metadata.requires('heat-fixes')).lower()
        packages = {
            each.partition('.')[0]
            for _, tree in modules()
            for each in imports(tree)
        }
        for name in packages - {
            *sys.stdlib_module_names,
            'heat',
            'heat_fixes',
        }:
            # Python 3.10 does not know the packages of every wheel.
            wanted = owners.get(name, [name])[0].lower().replace('_', '.')
            self.assertRegex(declared, wanted)

    def test_only_guards_patch_heat(self):
        for name, tree in modules():
            if any(each.endswith('.patch') for each in imports(tree)):
                self.assertTrue(name.startswith('heat_fixes.engine'), name)


class Released(unittest.TestCase):
    def test_options(self):
        defaults = {option.name: option.default for option in opts.OPTS}
        for name, default in {
            'request_timeout': 120,
            'outage_timeout': 300,
            'detach_attempts': 3,
            'renew_expired_tokens': True,
            'unreadable_on_delete': 'not_found',
            'assume_gone_when_down': [],
            'leaf_interval': 0.1,
            'disabled_guards': [],
        }.items():
            self.assertEqual(default, defaults[name])

    def test_guards(self):
        guards = (
            'operations cancellation credentials lookups threads sync_points '
            'worker_pool worker_errors watchdog pacing extensions'
        )
        self.assertLessEqual(set(guards.split()), set(features.GUARDS))

    def test_types(self):
        types = {
            'AWS::EC2': 'Instance SecurityGroup Subnet VPC Volume '
            'VolumeAttachment',
            'OS::Cinder': 'Volume VolumeAttachment',
            'OS::Heat': 'Stack',
            'OS::Neutron': 'Net ProviderNet Router RouterInterface '
            'SecurityGroup SecurityGroupRule Subnet',
            'OS::Nova': 'Server',
            'OS::Octavia': 'HealthMonitor L7Policy L7Rule Listener '
            'LoadBalancer Pool PoolMember',
        }
        for prefix, names in types.items():
            for name in names.split():
                self.assertIn(f'{prefix}::{name}', resources.all_types())

    def test_stored_keys_and_what_engines_and_people_search_for(self):
        self.assertEqual(
            (
                'heat_fixes_creating',
                'heat_fixes_waiting',
                'heat_fixes_moving_to',
            ),
            (
                resource_data.CREATING,
                resource_data.WAITING,
                resource_data.MOVING_TO,
            ),
        )
        source = ''.join(path.read_text() for path in PACKAGE.rglob('*.py'))
        for text in (
            "'heat_fixes_resource'",
            "'heat_fixes_request'",
            "'heat_fixes_may_have'",
            'heat-restore-',
            'heat_fixes loaded',
            "'Assumed gone'",
            'Waiting:',
            "'plugin-dir'",
            "'check'",
        ):
            self.assertIn(text, source)
