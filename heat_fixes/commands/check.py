"""``heat-fixes check``: loads a configuration as the engine would."""

import logging
import os
import textwrap
import types
from collections.abc import Iterable, Sequence
from typing import Any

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

_NOT_LOADED = Result(Code.FAILURE, 'Not active until the plugin loads.')


class Checks(upgradecheck.UpgradeCommands):
    display_title = 'heat_fixes Check Results'

    def __init__(self, arguments: Sequence[str]) -> None:
        self._error = ''
        try:
            cfg.CONF(list(arguments), project='heat', prog='heat-engine')
        except (cfg.Error, UnicodeError) as error:
            self._error = f'The configuration cannot be read: {error}'
            self._upgrade_checks = self._upgrade_checks[:1]
            return
        try:
            heat_resources.initialise()
        except Exception as error:  # any plugin may raise anything
            self._error = f'heat-engine would not start: {error}'

    def _get_details(self, upgrade_check_result: Result) -> str:
        """Keep paths and option names whole, so that they can be copied."""
        return textwrap.fill(
            upgrade_check_result.details or '',
            60,
            subsequent_indent='  ',
            break_long_words=False,
            break_on_hyphens=False,
        )

    @property
    def _loaded(self) -> bool:
        return loader.has_loaded() and not self._error

    def _plugin(self) -> Result:
        if self._error:
            return Result(Code.FAILURE, self._error)
        listed = cfg.CONF.plugin_dirs
        if not self._loaded:
            return Result(
                Code.FAILURE,
                f'No directory on plugin_dirs holds the plugin. Add '
                f'{heat_fixes.plugin_dir()} to plugin_dirs in [DEFAULT], with '
                f'commas between directories. It now reads as {listed}, from '
                f'{", ".join(spelling.files()) or "no configuration file"}.',
            )
        if relative := [path for path in listed if path and path[0] != os.sep]:
            return Result(
                Code.WARNING,
                f"{relative} on plugin_dirs depends on heat-engine's working "
                'directory. Use an absolute path.',
            )
        return Result(Code.SUCCESS, 'The plugin loads.')

    def _release(self) -> Result:
        release, tested = compat.release(), compat.TESTED_RELEASES
        if release in tested:
            return Result(Code.SUCCESS, f'Heat {release} is tested.')
        return Result(
            Code.WARNING,
            f'Heat {release or "of no known version"} is untested; '
            f'{tested[0]} to {tested[-1]} are. Try it on a staging cloud.',
        )

    def _options(self) -> Result:
        if mistakes := spelling.mistakes():
            return Result(Code.WARNING, ' '.join(mistakes))
        return Result(Code.SUCCESS, 'No option is misspelt or misplaced.')

    def _types(self) -> Result:
        if not self._loaded:
            return _NOT_LOADED
        ours, shadowed = resources.replacements(), []
        if resources.unsupported:
            reasons = '; '.join(
                f'{name} ({why})'
                for name, why in resources.unsupported.items()
            )
            return Result(
                Code.WARNING,
                f'Not fixed, because this Heat has changed: {reasons}.',
            )
        for name, replacement in sorted(ours.items()):
            try:
                found = (
                    heat_resources.global_env().get_resource_info(name).value
                )
            except exception.EntityNotFound:
                found = 'nothing'
            if not isinstance(found, type):
                shadowed.append(f'{name} maps to {found}')
            elif not issubclass(found, replacement):
                origin = f'{found.__module__}.{found.__name__}'
                shadowed.append(f'{name} maps to {origin}')
        if shadowed:
            return Result(
                Code.WARNING,
                f'Not fixed: {"; ".join(shadowed)}. Remove the mapping from '
                f'{cfg.CONF.environment_dir} or from the other plugin, or '
                "have that plugin subclass heat_fixes' type.",
            )
        return Result(
            Code.SUCCESS,
            f'All {len(ours)} types of the enabled features are replaced.',
        )

    def _backend(self) -> Result:
        if not self._loaded:
            return _NOT_LOADED
        if not session.Session.install(context.RequestContext(is_admin=False)):
            return Result(Code.WARNING, session.NOT_ADOPTED)
        details = 'Every call has a timeout and safe retries'
        if backend.Extended is not backend.Clients:
            details += ', on top of your own cloud_backend'
        return Result(Code.SUCCESS, f'{details}.')

    def _renewal(self) -> Result:
        off = features.guards_off.get('credentials')
        code = Code.WARNING
        if not opts.get().renew_expired_tokens:
            code, why = (
                Code.SUCCESS,
                '[heat_fixes] renew_expired_tokens is false',
            )
        elif off:
            code, why = _code([off]), 'the credentials guard is off'
        elif cfg.CONF.deferred_auth_method != 'trusts':
            why = 'stacks get no trust. Set deferred_auth_method = trusts'
        elif not _has_trustee():
            why = (
                'there is no trustee. Set auth_type, auth_url, username, '
                'password and user_domain_id in [trustee], without which a '
                'resume needs an auth_encryption_key of your own'
            )
        elif not self._loaded:
            return _NOT_LOADED
        else:
            return Result(Code.SUCCESS, 'Expired tokens are renewed.')
        return Result(code, f'Tokens are not renewed: {why}.')

    def _features(self) -> Result:
        if not self._loaded:
            return _NOT_LOADED
        return _on_and_off(features.NAMES, features.features_off)

    def _guards(self) -> Result:
        if not self._loaded:
            return _NOT_LOADED
        names = [name for each in features.enabled() for name in each.guards]
        return _on_and_off(names, features.guards_off)

    _upgrade_checks: tuple[Any, ...] = (
        ('Plugin', _plugin),
        ('Heat release', _release),
        ('Options', _options),
        ('Features', _features),
        ('Resource types', _types),
        ('HTTP policy', _backend),
        ('Token renewal', _renewal),
        ('Engine guards', _guards),
    )


def _code(reasons: Iterable[features.Off]) -> Code:
    """Return a warning, unless the operator has chosen all that is off."""
    is_chosen = all(reason.is_chosen for reason in reasons)
    return Code.SUCCESS if is_chosen else Code.WARNING


def _on_and_off(names: Sequence[str], off: dict[str, features.Off]) -> Result:
    """List those of some features or guards that are on, then the others."""
    active = ', '.join(name for name in names if name not in off) or 'none'
    reasons = {name: off[name] for name in names if name in off}
    sentences = [f'{name} is off: {off[name].why}.' for name in reasons]
    details = ' '.join([f'Active: {active}.', *sentences])
    return Result(_code(reasons.values()), details)


def _has_trustee() -> bool:
    try:
        return bool(loading.load_auth_from_conf_options(cfg.CONF, 'trustee'))
    except (exceptions.ClientException, cfg.Error):
        return False


def run(arguments: Sequence[str], as_json: bool) -> int:
    logging.disable(logging.CRITICAL)  # the table says what matters
    # oslo.upgradecheck reads --json from a sub-command of the global CONF,
    # which here must be parsed as heat-engine's own.
    command = types.SimpleNamespace(json=as_json)
    vars(upgradecheck)['CONF'] = types.SimpleNamespace(command=command)
    return int(Checks(arguments).check())
