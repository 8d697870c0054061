"""Every option of the plugin, declared once."""

from typing import Any

from oslo_config import cfg, types

from heat_fixes import features

GROUP = 'heat_fixes'


class _Words(types.List):
    """A list in which quotes, case and stray commas do not matter."""

    def __call__(self, value: Any) -> list[Any]:
        text = value if isinstance(value, str) else ','.join(value)
        words = (word.strip(' \n\'"').lower() for word in text.split(','))
        return super().__call__([word for word in words if word])


class _AsTyped(types.ConfigType):  # type: ignore[type-arg]
    """An option's type, for which case does not matter and empty is unset.

    A deployment's template writes a variable that is not set as nothing.
    """

    def __init__(self, option: cfg.Opt) -> None:
        self._convert: Any = option.type
        self._default = option.default
        super().__init__(self._convert.type_name)

    def _formatter(self, value: Any) -> str:
        return self._convert._formatter(value)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            value = value.strip().lower() or self._default
        converted = self._convert(value)
        if converted != converted:  # which passes any minimum
            raise ValueError('Should be a number')
        return converted

    def __getattr__(self, name: str) -> Any:
        return getattr(self._convert, name)


OPTS = [
    cfg.Opt(
        'enabled_features',
        type=_Words(types.String(choices=features.NAMES)),
        default=list(features.NAMES),
        help='The features to run, separated by commas. "core" always runs. '
        'Set this to "core" to start with only the three original fixes, and '
        'add the others as you gain trust in them. "resume" needs "hangs" and '
        '"create_recovery", and "delete_cleanup" needs "blockers".',
    ),
    cfg.IntOpt(
        'request_timeout',
        default=120,
        min=1,
        help='Seconds to wait for one reply from a service. A request that is '
        'not safe to repeat, such as a create, gets five times as long.',
    ),
    cfg.IntOpt(
        'outage_timeout',
        default=300,
        min=0,
        help='Seconds for which a stack operation waits for a service that is '
        'down.',
    ),
    cfg.IntOpt(
        'detach_attempts',
        default=3,
        min=1,
        help='Detaches of one volume that a guest may refuse before the '
        'resource fails.',
    ),
    cfg.BoolOpt(
        'renew_expired_tokens',
        default=True,
        help="When the caller's token expires, continue on the stack's trust "
        'if the caller is its trustor and holds all its roles. An operation '
        'can then outlive the token that started it.',
    ),
    cfg.BoolOpt(
        'watchdog_rollback',
        default=False,
        help='Let the watchdog roll back a stack that it fails, if the stack '
        'has rollback on and its operation began while the watchdog was '
        "running. The rollback runs on the stack's trust, so it also needs "
        'renew_expired_tokens.',
    ),
    cfg.StrOpt(
        'unreadable_on_delete',
        default='not_found',
        choices=[
            ('not_found', 'Take the object as gone, and record that.'),
            ('fail', 'Fail the delete.'),
        ],
        help='What a delete does when the replies about an object stay '
        'empty, cut short or not JSON.',
    ),
    cfg.Opt(
        'assume_gone_when_down',
        type=_Words(),
        default=[],
        help='Service types, such as load-balancer, whose objects a delete '
        'gives up on (and records) when the service is down or has left the '
        'catalog. List only a service that is gone for good.',
    ),
    cfg.FloatOpt(
        'leaf_interval',
        default=0.1,
        min=0,
        max=60,
        help='Seconds between starting the resources of a stack that wait '
        'for no other. Stock Heat uses 1, and so does the plugin after a '
        'nested stack, or with half its workers busy.',
    ),
    cfg.Opt(
        'disabled_guards',
        type=_Words(types.String(choices=features.GUARDS)),
        default=[],
        help=f'Engine guards to switch off, of: {", ".join(features.GUARDS)}.',
    ),
]
for _option in OPTS:
    _option.type = _AsTyped(_option)


def get() -> Any:
    """The ``[heat_fixes]`` section of the engine's configuration."""
    if GROUP not in cfg.CONF:
        cfg.CONF.register_opts(OPTS, GROUP)
    return cfg.CONF[GROUP]


def unsafe_request_timeout() -> int:
    """Seconds to wait for the reply to a request that may not be repeated."""
    return 5 * get().request_timeout


def workers() -> int:
    """How many messages an engine process works on at once."""
    return getattr(cfg.CONF, 'executor_thread_pool_size', None) or 64


def set_by_operator(name: str) -> bool:
    """Whether one of Heat's own ``[DEFAULT]`` options has been given."""
    origin = cfg.CONF.get_location(name)
    return origin is not None and origin.location not in (
        cfg.Locations.opt_default,
        cfg.Locations.set_default,
    )


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTS)]
