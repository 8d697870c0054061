# Prometheus alert rules for the output of "heat-fixes metrics".
# docs/admin/monitoring.rst says how to collect the metrics.
#
# The command may run on several hosts: no rule adds their values up.
groups:
  - name: heat-fixes
    rules:
      - alert: HeatFixesMetricsStale
        expr: >-
          time() - heat_fixes_last_run_timestamp_seconds > 900
          or absent(heat_fixes_last_run_timestamp_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The metrics of heat_fixes are missing or out of date
          description: Run "heat-fixes metrics" by hand to see its error.

      - alert: HeatEnginesUnreachable
        expr: max(sum without (plugin) (heat_fixes_engines)) == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No Heat engine answers on the message bus
          description: Check heat-engine and the message bus.

      # An engine that has died counts as silent for about three minutes.
      - alert: HeatEnginesSilent
        expr: max(heat_fixes_silent_engines) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Some Heat engines are alive, and do not answer
          description: Run "heat-fixes status" to find their hosts.

      - alert: HeatEngineWithoutPlugin
        expr: max(heat_fixes_engines{plugin="no"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Some Heat engines run without heat_fixes
          description: Run "heat-fixes status" to find their hosts.

      - alert: HeatEnginesDiffer
        expr: max(heat_fixes_differing_settings) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The Heat engines differ in the plugin's version or settings
          description: Run "heat-fixes status" to see the differences.

      - alert: HeatStackStuck
        expr: max by (action) (heat_fixes_stuck_stacks) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A stack is stuck in {{ $labels.action }}_IN_PROGRESS
          description: Run "heat-fixes stacks" to find it.

      - alert: HeatStackDeleteFailed
        expr: max(heat_fixes_failed_stacks{action="DELETE"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A stack has been DELETE_FAILED for an hour
          description: Run "heat-fixes stacks" to find it.

      # A user has asked for a retained object to stay, so that is no alert.
      - alert: HeatLeftoversOpen
        expr: max by (cause) (heat_fixes_open_leftovers{cause!="retained"}) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Stacks may have left objects behind ({{ $labels.cause }})
          description: Run "heat-fixes leftovers" to list them.

      # A renewed token is no sign of trouble in the cloud.
      - alert: HeatRescuesFrequent
        expr: >-
          sum by (cause) (max by (cause, host, process) (
          increase(heat_fixes_rescues_total{cause!="token_renewed"}[1h]))) > 30
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Heat keeps overcoming the same fault ({{ $labels.cause }})
          description: Search the engines' logs for "heat_fixes rescue".
