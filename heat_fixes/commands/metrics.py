"""Makes the output of ``heat-fixes metrics``, in Prometheus's text format.

Dashboards and alerts rely on the names and the labels, so they may not change.
Each series is present even at zero, because Prometheus does not count a
series's first value as an increase.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
)

from heat_fixes.commands import engines, leftovers, stacks
from heat_fixes.follow_ups import record

# The actions of a stack in Heat 18 to 27.
_ACTIONS = (
    'ADOPT',
    'CHECK',
    'CREATE',
    'DELETE',
    'RESTORE',
    'RESUME',
    'ROLLBACK',
    'SNAPSHOT',
    'SUSPEND',
    'UPDATE',
)
_LEFTOVER_CAUSES = (
    record.ASSUMED_GONE,
    record.LEFT_BEHIND,
    record.POSSIBLY_LEFT,
    record.RETAINED,
)


class Snapshot:
    """The metrics of one moment, as a collector for ``prometheus_client``.

    A stack counts as stuck after ``stuck_after`` minutes in progress.
    """

    def __init__(self, stuck_after: int) -> None:
        fleet = engines.ask_all()
        self._metrics = [
            *_about_stacks(stuck_after),
            *_about_leftovers(),
            *_about_engines(fleet),
            _about_rescues(fleet),
            GaugeMetricFamily(
                'heat_fixes_last_run_timestamp_seconds',
                'When these metrics were collected.',
                value=time.time(),
            ),
        ]
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> list[Metric]:
        """Return the metrics. The registry calls this."""
        return self._metrics

    def as_text(self) -> str:
        """Return the metrics in the text format."""
        return prometheus_client.generate_latest(self._registry).decode()

    def write(self, path: str) -> None:
        """Replace a file with the metrics, so that no reader sees a part."""
        prometheus_client.write_to_textfile(path, self._registry)


def _gauge(
    name: str, meaning: str, label: str, values: dict[str, int]
) -> Metric:
    gauge = GaugeMetricFamily(f'heat_fixes_{name}', meaning, labels=[label])
    for label_value, value in values.items():
        gauge.add_metric([label_value], value)
    return gauge


def _about_stacks(stuck_after: int) -> Iterator[Metric]:
    counts = stacks.counted(stuck_after)
    for name, status, meaning in (
        ('failed_stacks', 'FAILED', 'whose last operation has failed'),
        ('stuck_stacks', 'IN_PROGRESS', 'that are in progress for too long'),
    ):
        values = {action: counts[action, status] for action in _ACTIONS}
        yield _gauge(name, f'Top-level stacks {meaning}.', 'action', values)


def _about_leftovers() -> Iterator[Metric]:
    rows = leftovers.listed(project_id=None, closed_too=False)
    counts = collections.Counter((row['state'], row['cause']) for row in rows)
    for state, meaning in (
        (record.OPEN, 'are left to an operator or their owner'),
        (record.FOLLOWED, 'an engine is following up'),
    ):
        values = {
            cause.lower().replace(' ', '_'): counts[state, cause]
            for cause in _LEFTOVER_CAUSES
        }
        meaning = f'Objects that may remain in the cloud, and {meaning}.'
        yield _gauge(f'{state}_leftovers', meaning, 'cause', values)


def _about_engines(fleet: list[engines.Engine]) -> Iterator[Metric]:
    up = [engine for engine in fleet if engine.state == engines.UP]
    with_plugin = sum(bool(engine.version) for engine in up)
    yield _gauge(
        'engines',
        'Engine processes that have answered.',
        'plugin',
        {'yes': with_plugin, 'no': len(up) - with_plugin},
    )
    yield GaugeMetricFamily(
        'heat_fixes_silent_engines',
        'Engine processes with a recent heartbeat that have not answered.',
        value=sum(engine.state == engines.SILENT for engine in fleet),
    )
    yield GaugeMetricFamily(
        'heat_fixes_differing_settings',
        "The plugin's settings, such as its version, in which engines differ.",
        value=len(engines.differences(fleet)),
    )


def _about_rescues(fleet: list[engines.Engine]) -> Metric:
    """Return the rescues, with a series for each cause in each process.

    A sum over the processes would fall whenever one of them ended, and
    Prometheus would then count all that remained as new.
    """
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    for engine in fleet:
        for cause, count in (engine.rescues or {}).items():
            # Two containers can have the same host name and process ID.
            counts[cause, engine.host, str(engine.process)] += count
    counter = CounterMetricFamily(
        'heat_fixes_rescues',
        'Faults that an engine process has overcome since it started.',
        labels=['cause', 'host', 'process'],
    )
    for labels, count in counts.items():
        counter.add_metric(labels, count)
    return counter
