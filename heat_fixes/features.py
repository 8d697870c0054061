"""The table of features, and which of them are on.

A feature is a group of fixes that the operator can switch off as a whole,
with ``[heat_fixes] enabled_features``. It consists of guards, which patch
Heat's engine, and of changes to resource types. The loader, ``heat-fixes
check``, the start-up log line and the documentation all read this table.

The loader calls ``select`` once, as the engine starts. Switching a feature off
has these effects:

* The features that need it are off too.
* ``engine.install`` skips its guards.
* ``resources.replacements`` leaves its types as Heat has them, except those
  that an enabled feature lists too.
* A type that is still replaced skips each method that is marked
  ``@overrides(FEATURE)``. Other code, such as the session, asks
  ``is_enabled``.

A feature that is off thus begins no new work. A type that is still replaced
finishes the work that is already stored in its resource data, such as a
journal of creates or a handover of ports.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple


class Feature(NamedTuple):
    """One row of the table."""

    name: str
    summary: str
    # The names of its guards. Each is a module in engine/<feature's name>/.
    guards: tuple[str, ...]
    # The resource types whose behaviour the feature changes. The plugin's
    # class for a type is used only if an enabled feature lists the type here.
    types: tuple[str, ...] = ()
    # The features that must be on too. Each comes earlier in the table.
    needs: tuple[str, ...] = ()


class Off(NamedTuple):
    """Why a feature or a guard is off."""

    why: str
    # Whether the operator switched it off. If so, no warning is given.
    is_chosen: bool


_VOLUMES = 'AWS::EC2::Volume', 'OS::Cinder::Volume'
_ATTACHMENTS = 'AWS::EC2::VolumeAttachment', 'OS::Cinder::VolumeAttachment'
_SERVERS = 'AWS::EC2::Instance', 'OS::Nova::Server'
# Neutron refuses to delete the objects of these types while they are in use.
_BLOCKABLE_NEUTRON = (
    'AWS::EC2::SecurityGroup',
    'AWS::EC2::Subnet',
    'AWS::EC2::VPC',
    'OS::Neutron::Net',
    'OS::Neutron::Port',
    'OS::Neutron::ProviderNet',
    'OS::Neutron::Router',
    'OS::Neutron::RouterInterface',
    'OS::Neutron::SecurityGroup',
    'OS::Neutron::Subnet',
)
_OCTAVIA = (
    'OS::Octavia::HealthMonitor',
    'OS::Octavia::L7Policy',
    'OS::Octavia::L7Rule',
    'OS::Octavia::Listener',
    'OS::Octavia::LoadBalancer',
    'OS::Octavia::Pool',
    'OS::Octavia::PoolMember',
)

CORE = Feature(
    'core',
    'Detaches a volume once, renews an expired token, and takes unreadable '
    'replies during a delete as not-found. Always on.',
    guards=(
        'operations',
        'cancellation',
        'credentials',
        'lookups',
        'follow_ups',
        'status',
    ),
    types=(*_VOLUMES, *_ATTACHMENTS),
)
HANGS = Feature(
    'hangs',
    'Ends the ways in which a stack stays IN_PROGRESS for good.',
    guards=(
        'threads',
        'sync_points',
        'worker_pool',
        'worker_errors',
        'watchdog',
        'scaling',
        'timeouts',
        'hooks',
        'long_waits',
        'forgotten_locks',
    ),
    types=(
        *_SERVERS,
        'OS::Heat::SoftwareDeployment',
        'OS::Heat::StructuredDeployment',
    ),
)
CREATE_RECOVERY = Feature(
    'create_recovery',
    'Finds the object of a create whose reply was lost, so that it is '
    'neither leaked nor made twice.',
    guards=('stack_domain',),
    types=(
        *_VOLUMES,
        *_SERVERS,
        *_BLOCKABLE_NEUTRON,
        *_OCTAVIA,
        'OS::Neutron::FloatingIP',
        'OS::Neutron::SecurityGroupRule',
        'OS::Neutron::Trunk',
        'OS::Nova::KeyPair',
        'OS::Nova::ServerGroup',
    ),
)
RESUME = Feature(
    'resume',
    'Continues an operation after its engine has died or been restarted.',
    guards=('resume',),
    types=(
        *_VOLUMES,
        *_ATTACHMENTS,
        *_SERVERS,
        'AWS::EC2::Subnet',
        'OS::Neutron::FloatingIPAssociation',
    ),
    needs=(HANGS.name, CREATE_RECOVERY.name),
)
BLOCKERS = Feature(
    'blockers',
    'Names what is in the way of a delete, and lets a user retain a resource.',
    guards=('retain', 'inventory'),
    types=(*_VOLUMES, *_BLOCKABLE_NEUTRON, *_OCTAVIA),
)
DELETE_CLEANUP = Feature(
    'delete_cleanup',
    "Finishes a delete that the stack's own objects hold up, and removes "
    'what stock Heat forgets.',
    guards=('snapshots', 'trusts'),
    types=(
        *_ATTACHMENTS,
        *_SERVERS,
        *_BLOCKABLE_NEUTRON,
        *_OCTAVIA,
        'OS::Cinder::Volume',
        'OS::Nova::KeyPair',
    ),
    needs=(BLOCKERS.name,),
)
UPDATES = Feature(
    'updates',
    'Makes updates and rollbacks finish, and gives a server its ports back '
    'after a failed replace.',
    guards=(
        'kept_values',
        'suspension',
        'replacements',
        'rollbacks',
        'failed_resources',
    ),
    types=(
        'OS::Heat::Stack',
        'OS::Neutron::FloatingIP',
        'OS::Neutron::FloatingIPAssociation',
        'OS::Neutron::Port',
        'OS::Neutron::RouterInterface',
        'OS::Neutron::SecurityGroup',
        'OS::Neutron::SecurityGroupRule',
        'OS::Neutron::Subnet',
        'OS::Nova::Server',
    ),
)
PERFORMANCE = Feature(
    'performance',
    'Starts resources sooner, and makes fewer calls to the services.',
    guards=('pacing', 'extensions', 'finders'),
)

ALL = (
    CORE,
    HANGS,
    CREATE_RECOVERY,
    RESUME,
    BLOCKERS,
    DELETE_CLEANUP,
    UPDATES,
    PERFORMANCE,
)
NAMES = tuple(feature.name for feature in ALL)
GUARDS = tuple(guard for feature in ALL for guard in feature.guards)
# Maps a guard to the guard that it needs, and without which it stays off.
GUARD_NEEDS = {
    'follow_ups': 'operations',
    'kept_values': 'lookups',
    'long_waits': 'operations',
    'resume': 'watchdog',
}

# What is off in this process, by name. The loader fills these as Heat starts.
features_off: dict[str, Off] = {}
guards_off: dict[str, Off] = {}


def select(listed: Collection[str]) -> None:
    """Switch on ``core``, and each listed feature that has all it needs."""
    features_off.clear()
    for feature in ALL:
        lacking = [name for name in feature.needs if name in features_off]
        if feature is not CORE and feature.name not in listed:
            why = 'it is not in [heat_fixes] enabled_features'
            features_off[feature.name] = Off(why, is_chosen=True)
        elif lacking:
            why = (
                f'it needs {" and ".join(lacking)} in [heat_fixes] '
                'enabled_features'
            )
            features_off[feature.name] = Off(why, is_chosen=False)


def is_enabled(feature: Feature) -> bool:
    """Return whether a feature is on in this process."""
    return feature.name not in features_off


def enabled() -> list[Feature]:
    """Return the features that are on, in the table's order."""
    return list(filter(is_enabled, ALL))


def enabled_types() -> set[str]:
    """Return the names of the types that the enabled features change."""
    return {name for feature in enabled() for name in feature.types}


def has_guard(name: str) -> bool:
    """Return whether a guard is on in this process."""
    return name not in guards_off
