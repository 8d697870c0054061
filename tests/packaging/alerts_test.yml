# For "promtool test rules". Each case lists every alert that is firing.
rule_files: [../../contrib/prometheus/alerts.yml]
tests:
  - name: a healthy cloud, with a restart, retained objects and renewals
    interval: 1m
    input_series:
      - {series: heat_fixes_last_run_timestamp_seconds, values: 0+60x120}
      - {series: 'heat_fixes_engines{plugin="yes"}', values: 2x120}
      - {series: 'heat_fixes_engines{plugin="no"}', values: 0x120}
      - {series: heat_fixes_differing_settings, values: 0x120}
      - {series: heat_fixes_silent_engines, values: 0x80 1x3 0x35}
      - {series: 'heat_fixes_stuck_stacks{action="CREATE"}', values: 0x120}
      - {series: 'heat_fixes_failed_stacks{action="CREATE"}', values: 4x120}
      - {series: 'heat_fixes_open_leftovers{cause="retained"}', values: 3x120}
      - series: 'heat_fixes_rescues_total{cause="token_renewed",process="1"}'
        values: 0+5x120
      - series: 'heat_fixes_rescues_total{cause="retry",process="1"}'
        values: 900x120
      - series: 'heat_fixes_rescues_total{cause="retry",process="2"}'
        values: 900x80 0x39
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: a cloud with every kind of trouble
    interval: 1m
    input_series:
      - {series: heat_fixes_last_run_timestamp_seconds, values: 0+60x120}
      - {series: 'heat_fixes_engines{plugin="yes"}', values: 2x120}
      - {series: 'heat_fixes_engines{plugin="no"}', values: 1x120}
      - {series: heat_fixes_differing_settings, values: 1x120}
      - {series: heat_fixes_silent_engines, values: 1x120}
      - {series: 'heat_fixes_stuck_stacks{action="CREATE"}', values: 1x120}
      - {series: 'heat_fixes_failed_stacks{action="DELETE"}', values: 1x120}
      - series: 'heat_fixes_open_leftovers{cause="assumed_gone"}'
        values: 1x120
      - series: 'heat_fixes_rescues_total{cause="outage",process="1"}'
        values: 0+1x120
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="HeatEngineWithoutPlugin"}', value: 1}
          - {labels: '{alertname="HeatEnginesSilent"}', value: 1}
          - {labels: '{alertname="HeatEnginesDiffer"}', value: 1}
          - {labels: '{alertname="HeatStackStuck"}', value: 1}
          - {labels: '{alertname="HeatStackDeleteFailed"}', value: 1}
          - {labels: '{alertname="HeatLeftoversOpen"}', value: 1}
          - {labels: '{alertname="HeatRescuesFrequent"}', value: 1}

  - name: no engine answered, and the command stopped running on one host
    interval: 1m
    input_series:
      - series: heat_fixes_last_run_timestamp_seconds{instance="a"}
        values: 0x120
      - series: heat_fixes_last_run_timestamp_seconds{instance="b"}
        values: 0+60x120
      - {series: 'heat_fixes_engines{plugin="yes"}', values: 0x120}
      - {series: 'heat_fixes_engines{plugin="no"}', values: 0x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="HeatFixesMetricsStale"}', value: 1}
          - {labels: '{alertname="HeatEnginesUnreachable"}', value: 1}
