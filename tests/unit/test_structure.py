"""Rules for the source and the tests, and what releases have made public."""

import ast
import importlib.metadata
import pathlib
import re
import sys
import unittest

import heat_fixes
from heat_fixes import features, opts, rescues, resource_data
from heat_fixes.engine import db, notifications
from heat_fixes.follow_ups import record, store, trust
from heat_fixes.kinds import blockers, markers, neutron
from tests.upstream import differences

PACKAGE = pathlib.Path(heat_fixes.__file__).parent
TESTS = pathlib.Path(__file__).parents[1]
# Each of these may import only those after it.
LAYERS = [
    'commands',
    'engine',
    'resources',
    'follow_ups',
    'clients',
    'kinds',
    'text',
]


def modules(directory):
    """Yield the name and the syntax tree of each module of a package."""
    for path in sorted(directory.rglob('*.py')):
        parts = path.relative_to(directory.parent).with_suffix('').parts
        yield (
            '.'.join(parts).removesuffix('.__init__'),
            ast.parse(path.read_text()),
        )


def imports(node):
    """Yield the full name of all that is imported when the code runs."""
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f'{node.module}.{each.name}' for each in node.names)
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and 'TYPE_CHECKING' in ast.unparse(node.test):
        children = node.orelse
    for child in children:
        yield from imports(child)


def imports_between_parts():
    """Yield each import within the plugin, as both names and both parts."""
    for name, tree in modules(PACKAGE):
        for other in imports(tree):
            if name.count('.') and other.startswith('heat_fixes.'):
                yield name, other, name.split('.')[1], other.split('.')[1]


def is_private(name):
    return name.startswith('_') and not name.endswith('__')


def private_names_used(tree):
    """Yield the private attributes that a module takes from the plugin."""
    ours = {
        (each.asname or each.name).partition('.')[0]
        for node in ast.walk(tree)
        if isinstance(node, (ast.Import, ast.ImportFrom))
        for each in node.names
        if getattr(node, 'module', each.name).startswith('heat_fixes')
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner, name = node.value, node.attr
        elif isinstance(node, ast.Call) and node.args[1:]:  # such as a patch
            owner, name = node.args[0], getattr(node.args[1], 'value', '')
        else:
            continue
        if isinstance(name, str) and is_private(name):
            path = f'{ast.unparse(owner)}.{name}'
            if path.partition('.')[0] in ours:
                yield path


class ImportRules(unittest.TestCase):
    def test_no_layer_imports_a_layer_above_it(self):
        upwards = [
            (name, other)
            for name, other, ours, theirs in imports_between_parts()
            if {ours, theirs} <= set(LAYERS)
            and LAYERS.index(theirs) < LAYERS.index(ours)
        ]
        self.assertEqual([], upwards)

    def test_no_import_makes_a_second_copy_of_one_of_heats_types(self):
        """Heat loads those modules without entering them in sys.modules."""
        inside_a_module = r'heat\.engine\.resources\.(aws|openstack)(\.\w+){3}'
        copies = [
            (name, other)
            for name, tree in modules(PACKAGE)
            for other in imports(tree)
            if re.match(inside_a_module, other)
        ]
        self.assertEqual([], copies)

    def test_liveness_imports_neither_resources_nor_a_layer_above(self):
        upwards = [
            (name, other)
            for name, other, ours, theirs in imports_between_parts()
            if ours == 'liveness'
            and theirs in ('commands', 'engine', 'resources')
        ]
        self.assertEqual([], upwards)

    def test_what_the_openstack_client_loads_needs_no_heat(self):
        free = (
            'heat_fixes.text',
            'heat_fixes.kinds',
            'heat_fixes.commands.osc',
        )
        for name, tree in modules(PACKAGE):
            if name == 'heat_fixes' or name.startswith(free):
                for other in imports(tree):
                    if not other.startswith(free):
                        self.assertNotRegex(
                            other, r'^(heat\b|heat_fixes|oslo)', name
                        )

    @unittest.skipIf(sys.version_info < (3, 10), 'cannot map the names')
    def test_each_imported_distribution_is_a_declared_requirement(self):
        owners = importlib.metadata.packages_distributions()
        declared = ' '.join(importlib.metadata.requires('heat-fixes')).lower()
        packages = {
            each.partition('.')[0]
            for _, tree in modules(PACKAGE)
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

    def test_only_the_engine_package_imports_the_patch_module(self):
        for name, tree in modules(PACKAGE):
            if any(each.endswith('.patch') for each in imports(tree)):
                self.assertTrue(name.startswith('heat_fixes.engine'), name)

    def test_every_guard_module_is_in_the_table_of_features(self):
        """A module beside the guards is a guard unless another imports it."""
        imported = {other for _, other, _, _ in imports_between_parts()}
        imported |= {each.rpartition('.')[0] for each in imported}
        for feature in features.ALL:
            directory = PACKAGE / 'engine' / feature.name
            guards = {
                path.stem
                for path in directory.glob('[!_]*.py')
                if f'heat_fixes.engine.{feature.name}.{path.stem}'
                not in imported
            }
            self.assertEqual(set(), guards - set(feature.guards))


class Readability(unittest.TestCase):
    def test_under_5_percent_of_annotated_parameters_are_a_bare_any(self):
        annotations = [
            ast.unparse(node.annotation)
            for _, tree in modules(PACKAGE)
            for node in ast.walk(tree)
            if isinstance(node, ast.arg) and node.annotation
        ]
        self.assertLess(annotations.count('Any') / len(annotations), 0.05)

    def test_each_public_class_and_function_has_a_docstring(self):
        lacking = [
            f'{name}.{node.name}'
            for name, tree in modules(PACKAGE)
            for parent in ast.walk(tree)
            if isinstance(parent, (ast.Module, ast.ClassDef))
            for node in parent.body
            if isinstance(node, (ast.ClassDef, ast.FunctionDef))
            and not node.name.startswith('_')
            and not ast.get_docstring(node)
        ]
        self.assertEqual([], lacking)


class RulesForTests(unittest.TestCase):
    def test_no_module_of_the_tests_imports_a_test_module(self):
        found = [
            (name, other)
            for name, tree in modules(TESTS)
            for other in imports(tree)
            if re.match(r'(tests|None)\b.*\.test_', other)
        ]
        self.assertEqual([], found)

    def test_no_test_uses_a_private_name_of_the_plugins_modules(self):
        found = [
            (name, used)
            for name, tree in modules(TESTS)
            for used in private_names_used(tree)
        ]
        self.assertEqual([], found)

    def test_each_unit_test_module_is_named_for_a_source_module(self):
        """The package ``harness`` tests the fake and the explorer instead."""
        unmatched = []
        for path in (TESTS / 'unit').rglob('test_*.py'):
            name = path.name.removeprefix('test_').replace('init', '__init__')
            source = path.relative_to(TESTS / 'unit').with_name(name)
            is_exempt = source.parts[0] in ('harness', 'structure.py')
            if not (is_exempt or (PACKAGE / source).exists()):
                unmatched.append(str(path))
        self.assertEqual([], unmatched)

    def test_each_skipped_test_of_heats_refers_to_a_test_that_exists(self):
        known = set()
        for name, tree in modules(TESTS):
            for node in tree.body:
                if isinstance(node, ast.ClassDef):
                    case = f'{name.removeprefix("tests.")}.{node.name}'
                    known.add(case)
                    known |= {
                        f'{case}.{each.name}'
                        for each in node.body
                        if isinstance(each, ast.FunctionDef)
                    }
        cited = {
            why.rpartition('see ')[2]
            for skipped in differences.BY_MODULE.values()
            for why in skipped.values()
        }
        self.assertEqual(set(), cited - known)


class ReleasedSurface(unittest.TestCase):
    """What operators rely on and stacks have stored, as of release 1.1.0.

    The lists also have the keys that were added later. A name that no public
    constant has, such as an event's prefix, is held by a test of behaviour.
    """

    def has_values(self, module, **expected):
        found = {name: getattr(module, name) for name in expected}
        self.assertEqual(expected, found)

    def test_every_released_option_keeps_its_name_and_default(self):
        released = {
            'assume_gone_when_down': [],
            'detach_attempts': 3,
            'disabled_guards': [],
            'leaf_interval': 0.1,
            'outage_timeout': 300,
            'renew_expired_tokens': True,
            'request_timeout': 120,
            'unreadable_on_delete': 'not_found',
            'watchdog_rollback': False,
        }
        defaults = {option.name: option.default for option in opts.OPTS}
        self.assertEqual(released, {name: defaults[name] for name in released})

    def test_every_released_guard_keeps_its_name(self):
        released = (
            'cancellation credentials extensions finders kept_values lookups '
            'operations pacing resume retain scaling snapshots stack_domain '
            'suspension sync_points threads timeouts watchdog worker_errors '
            'worker_pool'
        )
        self.assertEqual(set(), set(released.split()) - set(features.GUARDS))

    def test_every_released_type_is_still_replaced_by_default(self):
        by_prefix = {
            'AWS::EC2': 'Instance SecurityGroup Subnet VPC Volume '
            'VolumeAttachment',
            'OS::Cinder': 'Volume VolumeAttachment',
            'OS::Heat': 'SoftwareDeployment Stack StructuredDeployment',
            'OS::Neutron': 'FloatingIP FloatingIPAssociation Net Port '
            'ProviderNet Router RouterInterface SecurityGroup '
            'SecurityGroupRule Subnet Trunk',
            'OS::Nova': 'KeyPair Server ServerGroup',
            'OS::Octavia': 'HealthMonitor L7Policy L7Rule Listener '
            'LoadBalancer Pool PoolMember',
        }
        released = {
            f'{prefix}::{name}'
            for prefix, names in by_prefix.items()
            for name in names.split()
        }
        self.assertEqual(32, len(released))
        self.assertEqual(set(), released - features.enabled_types())

    def test_the_keys_of_resource_data_are_exactly_the_known_ones(self):
        keys = {
            name: value
            for name, value in vars(resource_data).items()
            if name.isupper() and isinstance(value, str)
        }
        self.assertEqual(
            {
                'COPIES_BEFORE': 'heat_fixes_copies_before_1',
                'COPYING': 'heat_fixes_copying',
                'CREATING': 'heat_fixes_creating',
                'CREATING_USER': 'heat_fixes_creating_user',
                'DETACHED_FROM': 'heat_fixes_detached_from_1',
                'FREED_BY': 'heat_fixes_freed_by',
                'HANDOVER': 'heat_fixes_handover_1',
                'JOURNAL': 'heat_fixes_journal_1',
                'KEY_OWNER': 'heat_fixes_key_owner',
                'MOVING_TO': 'heat_fixes_moving_to',
                'NETWORK_CHANGE': 'heat_fixes_network_change_1',
                'PARENT': 'heat_fixes_parent',
                'RETAIN': 'heat_fixes_retain',
                'SCALING_ENGINE': 'heat_fixes_scaling_engine',
                'SUSPENDED': 'heat_fixes_suspended',
                'TERMINATION_DEFERRED': 'heat_fixes_sparing',
                'TRAVERSAL': 'heat_fixes_traversal',
                'WAITING': 'heat_fixes_waiting',
            },
            keys,
        )

    def test_the_entities_of_stored_sync_points_keep_their_names(self):
        self.has_values(
            db,
            CALLER='heat_fixes_caller_2',
            CALLERS=('heat_fixes_caller_2', 'heat_fixes_caller_1'),
        )
        self.has_values(
            store,
            NOT_FOLLOWED='heat_fixes_leftover_2',
            FOLLOWED='heat_fixes_follow_up_1',
            OF_1_1_0='heat_fixes_leftover_1',
        )
        self.has_values(notifications, NOTIFIED='heat_fixes_notified_1')

    def test_the_causes_of_rescues_keep_their_names(self):
        causes = (
            'lost_reply outage retry token_renewed second_detach_avoided '
            'resume follow_up'
        )
        self.assertEqual(tuple(causes.split()), rescues.CAUSES)

    def test_a_kept_trust_is_stored_under_the_same_prefix(self):
        self.has_values(trust, KEPT='heat_fixes_kept_1:')

    def test_the_causes_that_begin_a_leftovers_event_keep_their_words(self):
        self.has_values(
            record,
            ASSUMED_GONE='Assumed gone',
            LEFT_BEHIND='Left behind',
            POSSIBLY_LEFT='Possibly left',
            RETAINED='Retained',
        )

    def test_the_markers_on_objects_keep_their_text(self):
        self.has_values(
            markers,
            METADATA_KEY='heat_fixes_resource',
            RESTORE_PREFIX='heat-restore-',
        )
        identity = markers.identify(
            neutron.NETWORK, {'name': 'n'}, 'token', '', ''
        )
        self.assertEqual({'description': 'heat_fixes:token'}, identity.marker)

    def test_the_signals_that_retain_and_release_keep_their_names(self):
        self.has_values(
            blockers,
            RETAIN_HOOKS=('heat_fixes_release', 'heat_fixes_retain'),
            INVENTORY='heat_fixes_inventory_1',
        )
