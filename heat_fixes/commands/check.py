"""Runs ``heat-fixes check``, which reports the fixes that are active.

The command loads Heat's configuration and plugins in its own process, as
heat-engine would, and then examines the result. Like ``heat-status upgrade
check``, it is built on oslo.upgradecheck.
"""

from __future__ import annotations

import logging
import os
import textwrap
import types
from collections.abc import Callable, Iterable, Sequence

from heat.common import context, exception
from heat.engine import resources as heat_resources
from keystoneauth1 import exceptions, loading
from oslo_config import cfg
from oslo_upgradecheck import upgradecheck
from oslo_upgradecheck.upgradecheck import Code, Result

import heat_fixes
from heat_fixes import (
    compat,
    features,
    loader,
    opts,
    resources,
    spelling,
)
from heat_fixes.clients import backend
from heat_fixes.clients.http import session

# The result of each check that needs the plugin, if the plugin has not loaded.
_NOT_LOADED = Result(Code.FAILURE, 'Not active until the plugin loads.')
# The width at which oslo.upgradecheck itself wraps the details of a result.
_DETAILS_WIDTH = 60


class Checks(upgradecheck.UpgradeCommands):
    """The checks of ``heat-fixes check``.

    Making an instance loads the configuration and all of Heat's plugins into
    this process. ``config_arguments`` are the ``--config-file`` and
    ``--config-dir`` arguments for oslo.config.
    """

    display_title = 'heat_fixes Check Results'

    def __init__(self, config_arguments: Sequence[str]) -> None:
        # Why heat-engine would not start. Empty if it would.
        self._error = ''
        try:
            cfg.CONF(
                list(config_arguments), project='heat', prog='heat-engine'
            )
        except (cfg.Error, UnicodeError) as error:
            self._error = f'The configuration cannot be read: {error}'
            # Only the first check, which reports the error, can be run.
            self._upgrade_checks = self._upgrade_checks[:1]
            return
        try:
            heat_resources.initialise()
        except Exception as error:  # Any plugin may raise anything.
            self._error = f'heat-engine would not start: {error}'

    def _get_details(self, upgrade_check_result: Result) -> str:
        """Wrap a result's details without breaking a path or an option's name.

        The base class breaks long words, which an operator then cannot copy.
        """
        return textwrap.fill(
            upgrade_check_result.details or '',
            width=_DETAILS_WIDTH,
            subsequent_indent='  ',
            break_long_words=False,
            break_on_hyphens=False,
        )

    @property
    def _loaded(self) -> bool:
        return loader.has_loaded() and not self._error

    def _plugin(self) -> Result:
        """Check that the plugin loads, and that plugin_dirs is absolute."""
        if self._error:
            return Result(Code.FAILURE, self._error)
        plugin_dirs = cfg.CONF.plugin_dirs
        if not self._loaded:
            files = ', '.join(spelling.files()) or 'no configuration file'
            return Result(
                Code.FAILURE,
                f'No directory on plugin_dirs holds the plugin. Add '
                f'{heat_fixes.plugin_dir()} to plugin_dirs in [DEFAULT], with '
                'commas between directories. It now reads as '
                f'{plugin_dirs}, from {files}.',
            )
        relative = [
            path for path in plugin_dirs if path and not os.path.isabs(path)
        ]
        if relative:
            return Result(
                Code.WARNING,
                f"{relative} on plugin_dirs depends on heat-engine's working "
                'directory. Use an absolute path.',
            )
        return Result(Code.SUCCESS, 'The plugin loads.')

    def _release(self) -> Result:
        """Check that the plugin is tested with the installed Heat."""
        release, tested = compat.release(), compat.TESTED_RELEASES
        if release in tested:
            return Result(Code.SUCCESS, f'Heat {release} is tested.')
        return Result(
            Code.WARNING,
            f'Heat {release or "of no known version"} is untested; '
            f'{tested[0]} to {tested[-1]} are. Try it on a staging cloud.',
        )

    def _options(self) -> Result:
        """Check that no option is misspelt or in the wrong section."""
        if mistakes := spelling.mistakes():
            return Result(Code.WARNING, ' '.join(mistakes))
        return Result(Code.SUCCESS, 'No option is misspelt or misplaced.')

    def _types(self) -> Result:
        """Check that Heat uses the plugin's class for each replaced type."""
        if not self._loaded:
            return _NOT_LOADED
        replacements = resources.replacements()
        if resources.unsupported:
            reasons = '; '.join(
                f'{name} ({why})'
                for name, why in resources.unsupported.items()
            )
            return Result(
                Code.WARNING,
                f'Not fixed, because this Heat has changed: {reasons}.',
            )
        shadowed = _shadowed_types(replacements)
        if shadowed:
            return Result(
                Code.WARNING,
                f'Not fixed: {"; ".join(shadowed)}. Remove the mapping from '
                f'{cfg.CONF.environment_dir} or from the other plugin, or '
                "have that plugin subclass heat_fixes' type.",
            )
        return Result(
            Code.SUCCESS,
            f'All {len(replacements)} types of the enabled features are '
            'replaced.',
        )

    def _http_policy(self) -> Result:
        """Check that a request context gets the plugin's HTTP session."""
        if not self._loaded:
            return _NOT_LOADED
        if not session.Session.install(context.RequestContext(is_admin=False)):
            return Result(Code.WARNING, session.NOT_INSTALLED)
        details = 'Every call has a timeout and safe retries'
        if backend.Extended is not backend.Clients:
            details += ', on top of your own cloud_backend'
        return Result(Code.SUCCESS, f'{details}.')

    def _renewal(self) -> Result:
        """Check that an expired token can be renewed on the stack's trust."""
        if not opts.get().renew_expired_tokens:
            return _not_renewed(
                Code.SUCCESS, '[heat_fixes] renew_expired_tokens is false'
            )
        if off := features.guards_off.get('credentials'):
            return _not_renewed(_code([off]), 'the credentials guard is off')
        if cfg.CONF.deferred_auth_method != 'trusts':
            return _not_renewed(
                Code.WARNING,
                'stacks get no trust. Set deferred_auth_method = trusts',
            )
        if not _has_trustee():
            return _not_renewed(
                Code.WARNING,
                'there is no trustee. Set auth_type, auth_url, username, '
                'password and user_domain_id in [trustee], without which a '
                'resume needs an auth_encryption_key of your own',
            )
        if not self._loaded:
            return _NOT_LOADED
        return Result(Code.SUCCESS, 'Expired tokens are renewed.')

    def _features(self) -> Result:
        """Report which features are on, and why the others are off."""
        if not self._loaded:
            return _NOT_LOADED
        off = features.features_off
        unlisted = [name for name in off if off[name].is_chosen]
        listed = [name for name in features.NAMES if name not in unlisted]
        result = _on_and_off(listed, off)
        if unlisted:
            names = ', '.join(unlisted)
            result.details = (
                f'{result.details} Not in enabled_features: {names}.'
            )
        return result

    def _guards(self) -> Result:
        """Report which guards of the enabled features are on and off."""
        if not self._loaded:
            return _NOT_LOADED
        names = [
            name for feature in features.enabled() for name in feature.guards
        ]
        return _on_and_off(names, features.guards_off)

    # The base class runs these in order, and prints a row for each.
    _upgrade_checks: tuple[tuple[str, Callable[..., Result]], ...] = (
        ('Plugin', _plugin),
        ('Heat release', _release),
        ('Options', _options),
        ('Features', _features),
        ('Resource types', _types),
        ('HTTP policy', _http_policy),
        ('Token renewal', _renewal),
        ('Engine guards', _guards),
    )


def _shadowed_types(replacements: dict[str, type]) -> list[str]:
    """Describe each replaced type that Heat maps to something else.

    The global environment or another plugin can override the plugin's mapping.
    A subclass of the plugin's class keeps the fixes, and is not reported.
    """
    shadowed = []
    for name, replacement in sorted(replacements.items()):
        try:
            found = heat_resources.global_env().get_resource_info(name).value
        except exception.EntityNotFound:
            found = 'nothing'
        if not isinstance(found, type):
            shadowed.append(f'{name} maps to {found}')
        elif not issubclass(found, replacement):
            origin = f'{found.__module__}.{found.__name__}'
            shadowed.append(f'{name} maps to {origin}')
    return shadowed


def _not_renewed(code: Code, why: str) -> Result:
    return Result(code, f'Tokens are not renewed: {why}.')


def _code(reasons: Iterable[features.Off]) -> Code:
    """Return the result code for some features or guards that are off.

    What the operator has switched off on purpose is no cause for a warning.
    """
    is_chosen = all(reason.is_chosen for reason in reasons)
    return Code.SUCCESS if is_chosen else Code.WARNING


def _on_and_off(names: Sequence[str], off: dict[str, features.Off]) -> Result:
    """Return a result that lists the active names, then why others are off.

    ``names`` are those of features or of guards.
    """
    active = ', '.join(name for name in names if name not in off) or 'none'
    reasons = {name: off[name] for name in names if name in off}
    sentences = [f'{name} is off: {off[name].why}.' for name in reasons]
    details = ' '.join([f'Active: {active}.', *sentences])
    return Result(_code(reasons.values()), details)


def _has_trustee() -> bool:
    """Return whether ``[trustee]`` has the options that a login needs."""
    try:
        return bool(loading.load_auth_from_conf_options(cfg.CONF, 'trustee'))
    except (exceptions.ClientException, cfg.Error):
        return False


def run(config_arguments: Sequence[str], as_json: bool) -> int:
    """Run all checks, print their results, and return the exit status.

    The status is that of the worst result: 0 for success, 1 for a warning and
    2 for a failure.
    """
    logging.disable(logging.CRITICAL)  # The results say all that matters.
    # oslo.upgradecheck reads --json from a subcommand of the global CONF. Here
    # the global CONF must be parsed as heat-engine's, which has no subcommand.
    # So oslo.upgradecheck is given a stand-in with only that one value.
    command = types.SimpleNamespace(json=as_json)
    vars(upgradecheck)['CONF'] = types.SimpleNamespace(command=command)
    return int(Checks(config_arguments).check())
