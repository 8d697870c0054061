"""Checks the configuration, and then installs the enabled features."""

import pkgutil

from oslo_config import cfg
from oslo_log import log as logging

import heat_fixes
from heat_fixes import engine, errors, features, opts, resources, spelling
from heat_fixes.clients import backend
from heat_fixes.clients.http import services

LOG = logging.getLogger(__name__)

_loaded = False


def has_loaded() -> bool:
    """Return whether ``load`` has succeeded in this process."""
    return _loaded


def load() -> dict[str, type]:
    """Install the fixes, and return the resource classes by type name.

    Heat registers the classes in place of its own. A second call is harmless.
    Raise BadConfiguration if the engine must not start.
    """
    global _loaded
    _check_options()
    _check_plugin_dirs()
    _select_features()
    types = resources.replacements()
    backend.install()
    guards = engine.install()
    LOG.info(
        'heat_fixes loaded: version %s, with the client backend, %d resource '
        'types and the guards %s. Features: %s',
        heat_fixes.__version__,
        len(types),
        ', '.join(guards) or '(none)',
        ', '.join(feature.name for feature in features.enabled()),
    )
    _loaded = True
    return types


def _select_features() -> None:
    """Switch the listed features on, and warn of any that must stay off."""
    features.select(opts.get().enabled_features)
    for name, off in features.features_off.items():
        if not off.is_chosen:
            LOG.warning('heat_fixes: the %s feature is off: %s', name, off.why)


def _check_options() -> None:
    """Warn of each misspelt option, and refuse a bad value."""
    for mistake in spelling.mistakes():
        LOG.warning('heat_fixes: %s', mistake)
    # oslo.config parses a value only when it is first read.
    for option in opts.OPTS:
        try:
            opts.get()[option.dest]
        except (cfg.Error, ValueError) as error:
            raise errors.BadConfiguration(
                f'[heat_fixes] {option.name}: {error}'
            ) from None
    _check_service_types()


def _check_service_types() -> None:
    """Refuse an unknown service type in ``assume_gone_when_down``."""
    for name in opts.get().assume_gone_when_down:
        if not services.is_known(name):
            raise errors.BadConfiguration(
                f'[heat_fixes] assume_gone_when_down: {name!r} is not a '
                'service type. Use a Type from "openstack catalog list", '
                'such as load-balancer.'
            )
        if services.bypasses_session(name):
            LOG.warning(
                'heat_fixes: assume_gone_when_down has no effect on %s, '
                "whose client does not use Heat's session.",
                name,
            )


def _check_plugin_dirs() -> None:
    """Refuse a ``plugin_dirs`` in which this package hides another plugin.

    Heat loads only the first module of each name. This package's directory,
    unlike its ``plugin`` subdirectory, holds such common names as
    ``resources``, which would hide a module in any directory listed later.
    """
    our_names: set[str] = set()
    for directory in cfg.CONF.plugin_dirs:
        names = {module.name for module in pkgutil.iter_modules([directory])}
        is_our_package = {'heat_fixes_loader', 'opts', 'resources'} <= names
        if is_our_package:
            our_names = names - {'heat_fixes_loader'}
        elif hidden := names & our_names:
            raise errors.BadConfiguration(
                "plugin_dirs lists heat_fixes' package directory, which hides "
                f'{", ".join(sorted(hidden))} in {directory}. List '
                f'{heat_fixes.plugin_dir()} instead.'
            )
