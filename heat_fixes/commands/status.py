"""Puts the engines' answers into the words of ``heat-fixes status``."""

from __future__ import annotations

from typing import Any

from heat_fixes import features, opts
from heat_fixes.commands import engines
from heat_fixes.commands.engines import Engine

COLUMNS = 'host', 'process', 'state', 'plugin', 'settings'


def as_json(fleet: list[Engine]) -> list[dict[str, Any]]:
    """Return all that is known of each engine."""
    return [engine._asdict() for engine in fleet]


def as_table(fleet: list[Engine]) -> list[dict[str, Any]]:
    """Return a row with ``COLUMNS`` for each engine."""
    differing = engines.differences(fleet)
    return [
        {
            'host': engine.host,
            'process': engine.process,
            'state': engine.state,
            'plugin': 'none' if _lacks_plugin(engine) else engine.version,
            'settings': _notable_settings(engine, differing),
        }
        for engine in fleet
    ]


def problems(fleet: list[Engine]) -> list[str]:
    """Return a sentence for each reason to exit with 1."""
    sentences = []
    if lacking := list(filter(_lacks_plugin, fleet)):
        sentences.append(f'The plugin is missing from {_described(lacking)}.')
    unknown = [
        each for each in fleet if each.version == engines.UNKNOWN_VERSION
    ]
    if unknown:
        sentences.append(
            f'The plugin is older than 2.0.0, or its status guard is off, in '
            f'{_described(unknown)}.'
        )
    if differing := engines.differences(fleet):
        sentences.append(f'The engines differ in {", ".join(differing)}.')
    return sentences


def warnings(fleet: list[Engine]) -> list[str]:
    """Return a sentence about the silent engines, if there are any."""
    silent = [engine for engine in fleet if engine.state == engines.SILENT]
    if not silent:
        return []
    return [
        f'No answer came from {_described(silent)}. Such an engine has '
        'died within minutes, or is paused or cut off from the message bus.'
    ]


def _lacks_plugin(engine: Engine) -> bool:
    return engine.state == engines.UP and engine.version is None


def _described(some: list[Engine]) -> str:
    """Return a phrase such as "2 engines on ctl1, ctl2"."""
    count = '1 engine' if len(some) == 1 else f'{len(some)} engines'
    hosts = sorted({engine.host for engine in some})
    return f'{count} on {", ".join(hosts)}'


def _notable_settings(engine: Engine, differing: list[str]) -> str:
    """Return an engine's features, and its options that differ.

    An option is shown if it differs from its default or between the engines.
    """
    if engine.features is None or engine.options is None:
        return ''
    has_all = engine.features == list(features.NAMES)
    shown: dict[str, object] = {
        'features': 'all' if has_all else engine.features
    }
    if engine.guards_off:
        shown['guards_off'] = engine.guards_off
    defaults = {option.name: option.default for option in opts.OPTS}
    for name, value in engine.options.items():
        if name in differing or value != defaults.get(name):
            shown[name] = value
    return ' '.join(f'{name}={_as_typed(shown[name])}' for name in shown)


def _as_typed(value: object) -> str:
    """Return a value as heat.conf would have it."""
    return ','.join(value) if isinstance(value, list) else str(value)
