"""The plugin's options, which are all in ``[heat_fixes]`` of heat.conf.

``docs/heat_fixes.conf.sample`` is generated from the help texts here, by
``oslo-config-generator --namespace heat_fixes``. Sphinx shows the same texts,
so they must be valid reStructuredText.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oslo_config import cfg, types

from heat_fixes import features
from heat_fixes.text import did_you_mean

GROUP = 'heat_fixes'

# oslo.messaging's default for executor_thread_pool_size.
_DEFAULT_WORKERS = 64


class _WordList(types.List):
    """A list of words, in which quotes, case and stray commas are ignored."""

    def __call__(self, value: str | Sequence[str]) -> list[str]:
        text = value if isinstance(value, str) else ','.join(value)
        words = (word.strip(' \n\'"').lower() for word in text.split(','))
        return super().__call__([word for word in words if word])


class _FeatureList(_WordList):
    """A list of features, which refuses a name that features.py lacks."""

    def __call__(self, value: str | Sequence[str]) -> list[str]:
        names = super().__call__(value)
        for name in names:
            if name not in features.NAMES:
                hint = did_you_mean(name, features.NAMES)
                raise ValueError(
                    f'{name!r} is not a feature.{hint} The valid names, to be '
                    f'separated by commas, are: {", ".join(features.NAMES)}.'
                )
        return names


class _Lenient(types.ConfigType):  # type: ignore[type-arg]
    """Wraps an option's type, to ignore case and take empty as the default.

    A deployment tool's template writes an unset variable as an empty value.
    """

    def __init__(self, option: cfg.Opt) -> None:
        self._wrapped: Any = option.type
        self._default = option.default
        super().__init__(self._wrapped.type_name)

    def _formatter(self, value: object) -> str:
        return self._wrapped._formatter(value)

    def __call__(self, value: object) -> object:
        if isinstance(value, str):
            value = value.strip().lower() or self._default
        converted = self._wrapped(value)
        # NaN would pass any minimum and maximum.
        if isinstance(converted, float) and math.isnan(converted):
            raise ValueError('Should be a number')
        return converted

    def __getattr__(self, name: str) -> object:
        # The sample generator reads attributes such as "min" and "choices".
        return getattr(self._wrapped, name)


def _describe_features() -> str:
    """Return a bullet for each feature, with its summary and its needs."""
    bullets = []
    for feature in features.ALL:
        bullet = f'* {feature.name}: {feature.summary}'
        if feature.needs:
            bullet += f' Needs {" and ".join(feature.needs)}.'
        bullets.append(bullet)
    return '\n'.join(bullets)


def _describe_guards() -> str:
    """Return a bullet for each feature, with the names of its guards."""
    return '\n'.join(
        f'* {feature.name}: {", ".join(feature.guards)}'
        for feature in features.ALL
    )


def _describe_guard_needs() -> str:
    """Return a phrase that says which guard needs which."""
    return ', '.join(
        f'{guard} needs {needed}'
        for guard, needed in features.GUARD_NEEDS.items()
    )


OPTS = [
    cfg.Opt(
        'enabled_features',
        type=_FeatureList(),
        default=list(features.NAMES),
        help='The features to run, separated by commas. A feature is a group '
        'of related fixes. All of them run if this option is unset or empty. '
        'To phase the plugin in, set it to "core" and add the other features '
        'one at a time. To stop using a feature, leave its name out. A '
        'feature stays off, with a warning, unless the features that it needs '
        'are listed too. An unknown name stops the engine from starting. The '
        f'features are:\n\n{_describe_features()}\n\n'
        'Run "heat-fixes check" to see which features are on.',
    ),
    cfg.IntOpt(
        'request_timeout',
        default=120,
        min=1,
        help='How many seconds to wait for a service, such as Nova, to reply '
        'to one HTTP request. Stock Heat waits without limit. A request that '
        'is not safe to repeat, such as a create, gets five times as long. '
        'Raise this value if a healthy service in your cloud can take longer '
        'to reply. Lower it to notice a hung service sooner.',
    ),
    cfg.IntOpt(
        'outage_timeout',
        default=300,
        min=0,
        help='For how many seconds a stack operation keeps retrying a service '
        'that is down, before the resources that need the service fail. The '
        "stack's own timeout, or a cancel, ends the retries sooner. Raise "
        'this value if restarting or upgrading a service takes longer in your '
        'cloud. Lower it if you prefer stacks to fail quickly. With 0, an '
        'operation does not wait for a service to come back.',
    ),
    cfg.IntOpt(
        'detach_attempts',
        default=3,
        min=1,
        help="How many times to ask Nova to detach a volume that the server's "
        'guest operating system does not release, before the resource fails. '
        'Each attempt begins only after Nova has given up on the one before. '
        'Raise this value if your guests are often slow to release their '
        'disks. Set it to 1 to fail at the first refusal.',
    ),
    cfg.BoolOpt(
        'renew_expired_tokens',
        default=True,
        help='Whether a stack operation continues when the token of the user '
        'who started it expires. The operation then uses the Keystone trust '
        'that Heat already stores for the stack. It does so only if the trust '
        'is from the same user, is for the same project, and has no role that '
        'the token lacks. Set this to false if your security policy forbids '
        'an operation to outlive its token. The operation then fails when the '
        'token expires, as in stock Heat. False also keeps the plugin from '
        'using the trust for watchdog_rollback, and for cleaning up after an '
        'operation has ended: objects that may remain are then only reported.',
    ),
    cfg.BoolOpt(
        'watchdog_rollback',
        default=False,
        help='Whether the watchdog rolls back a stack that it marks FAILED. '
        'The watchdog is part of the hangs feature, and fails stacks that are '
        'stuck IN_PROGRESS, as after the death of an engine. Set this to true '
        'if your users rely on rollback even then. It is false by default '
        "because a rollback deletes resources, and runs on the stack's "
        "Keystone trust instead of the user's token. A stack is rolled back "
        'only if it has rollback enabled, its operation began while the '
        'watchdog was running, and renew_expired_tokens is true.',
    ),
    cfg.StrOpt(
        'unreadable_on_delete',
        default='not_found',
        choices=[
            (
                'not_found',
                'Treat the object as deleted, and record the assumption. '
                '"heat-fixes leftovers" lists such objects.',
            ),
            ('fail', 'Fail the delete of the resource.'),
        ],
        help="What a resource's delete does when the replies about its object "
        'stay unreadable: empty, cut short, not JSON, or from a gateway '
        'instead of the service. The plugin first retries for ten seconds, or '
        "for outage_timeout if all of the service's replies are unreadable. "
        'Set this to "fail" if you prefer a DELETE_FAILED stack to an object '
        'that may be left behind.',
    ),
    cfg.Opt(
        'assume_gone_when_down',
        type=_WordList(),
        default=[],
        help='The services whose objects a delete treats as already deleted '
        'if the service is not in the catalog, or stays down for '
        'outage_timeout. Give the types that "openstack catalog list" shows, '
        'separated by commas, such as load-balancer. Each such object is '
        'recorded, and "heat-fixes leftovers" lists it. List a service only '
        'after you have removed it from your cloud for good, so that the '
        'stacks which used it can be deleted. This option has no effect on '
        'Swift or Zaqar.',
    ),
    cfg.FloatOpt(
        'leaf_interval',
        default=0.1,
        min=0,
        max=60,
        help='How many seconds the engine pauses after it starts each leaf of '
        'a stack. A leaf is a resource that has no other resource to wait '
        'for. Stock Heat pauses for 1 second. The plugin too pauses for at '
        'least 1 second after a leaf that is a nested stack, and while half '
        "or more of the engine's worker threads are busy. Raise this value, "
        'for example to 1, if the start of a large stack overloads your '
        'database or services. Only the performance feature uses this option.',
    ),
    cfg.Opt(
        'disabled_guards',
        type=_WordList(types.String(choices=features.GUARDS)),
        default=[],
        help='The guards to switch off, separated by commas. A guard is one '
        "patch to Heat's engine, and belongs to one feature. List a guard if "
        'it causes trouble and you want to keep the rest of its feature. To '
        'switch off a whole feature, use enabled_features instead. The guards '
        f'of each feature are:\n\n{_describe_guards()}\n\n'
        'A guard is also off if a guard that it needs is off: '
        f'{_describe_guard_needs()}.',
    ),
]
for _option in OPTS:
    _option.type = _Lenient(_option)


def get() -> cfg.ConfigOpts.GroupAttr:
    """Return the ``[heat_fixes]`` options, registering them at first use."""
    if GROUP not in cfg.CONF:
        cfg.CONF.register_opts(OPTS, GROUP)
    return cfg.CONF[GROUP]


def unsafe_request_timeout() -> int:
    """Return the timeout, in seconds, of a request that is unsafe to repeat.

    It is longer than ``request_timeout`` because a late reply tells what the
    request did, and a timeout leaves that unknown.
    """
    return 5 * get().request_timeout


def workers() -> int:
    """Return how many RPC messages an engine process works on at once."""
    size = getattr(cfg.CONF, 'executor_thread_pool_size', None)
    return size or _DEFAULT_WORKERS


def set_by_operator(name: str) -> bool:
    """Return whether the operator has set an option of ``[DEFAULT]``."""
    origin = cfg.CONF.get_location(name)
    return origin is not None and origin.location not in (
        cfg.Locations.opt_default,
        cfg.Locations.set_default,
    )


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """Return the options by section, for oslo.config's sample generator."""
    return [(GROUP, OPTS)]
