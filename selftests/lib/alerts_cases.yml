# SPDX-License-Identifier: GPL-2.0
# For "promtool test rules". In each case the instance "bad" must alert, and no other may.
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{instance="bad", job="hornet"}', values: 1 0 0}
      - {series: 'up{instance="restarted", job="hornet"}', values: 1 1 0}
      - {series: 'up{instance="other", job="node"}', values: 0 0 0}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetDown", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{instance="bad", severity="critical"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_snapshot_timestamp_seconds{instance="bad"}', values: 0x6}
      - {series: 'hornet_snapshot_timestamp_seconds{instance="good"}', values: -300+300x6}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetMetricsStale", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="bad", severity="warning"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_warning{instance="bad", code="clock"}', values: 1x4}
      - {series: 'hornet_warning{instance="good", code="clock"}', values: 0x4}
      - {series: 'hornet_warning{instance="rebooted", code="onion_key_floor"}', values: 0 0 0 1 1}
      - {series: 'hornet_warning{instance="mild", code="streams"}', values: 1x4}
    promql_expr_test:
      - expr: count by (instance, severity, code) (ALERTS{alertname="HornetOutOfService", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad", severity="critical", code="clock"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_warning{instance="bad", code="streams"}', values: 1x8}
      - {series: 'hornet_warning{instance="good", code="streams"}', values: 0x8}
      - {series: 'hornet_warning{instance="grave", code="clock"}', values: 1x8}
    promql_expr_test:
      - expr: count by (instance, severity, code) (ALERTS{alertname="HornetWarning", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{instance="bad", severity="warning", code="streams"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_certificate_expiry_timestamp_seconds{instance="bad"}', values: 518400x1}
      - {series: 'hornet_certificate_expiry_timestamp_seconds{instance="good"}', values: 691200x1}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetCertificateExpiring", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{instance="bad", severity="critical"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_drops_total{instance="bad", reason="rate"}', values: 0+10240x12}
      - {series: 'hornet_drops_total{instance="good", reason="rate"}', values: 0+1024x12}
      - {series: 'hornet_drops_total{instance="scanned", reason="length"}', values: 0+10240x12}
    promql_expr_test:
      - expr: count by (instance, severity, reason) (ALERTS{alertname="HornetOverloaded", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{instance="bad", severity="warning", reason="rate"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_drops_total{instance="bad", reason="no_route"}', values: 0+10240x12}
      - {series: 'hornet_drops_total{instance="good", reason="no_route"}', values: 0+1024x12}
    promql_expr_test:
      - expr: count by (instance, severity, reason) (ALERTS{alertname="HornetCannotSend", alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{instance="bad", severity="warning", reason="no_route"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_tx_fragmented_total{instance="bad"}', values: 0+9216x24}
      - {series: 'hornet_tx_packets_total{instance="bad"}', values: 0+10240x24}
      - {series: 'hornet_tx_fragmented_total{instance="good"}', values: 0+1024x24}
      - {series: 'hornet_tx_packets_total{instance="good"}', values: 0+10240x24}
      - {series: 'hornet_tx_fragmented_total{instance="idle"}', values: 0x24}
      - {series: 'hornet_tx_packets_total{instance="idle"}', values: 0x24}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetFragmenting", alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{instance="bad", severity="warning"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_links{instance="bad"}', values: 8000x4}
      - {series: 'hornet_links_limit{instance="bad"}', values: 8192x4}
      - {series: 'hornet_links{instance="good"}', values: 7000x4}
      - {series: 'hornet_links_limit{instance="good"}', values: 8192x4}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetLinksNearLimit", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad", severity="warning"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_circuits{instance="bad"}', values: 12288x4}
      - {series: 'hornet_circuits_limit{instance="bad"}', values: 16384x4}
      - {series: 'hornet_circuits{instance="good"}', values: 8192x4}
      - {series: 'hornet_circuits_limit{instance="good"}', values: 16384x4}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetCircuitsNearLimit", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad", severity="warning"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_circuit_memory_bytes{instance="bad"}', values: 22020096x4}
      - {series: 'hornet_circuit_memory_limit_bytes{instance="bad"}', values: 33554432x4}
      - {series: 'hornet_circuit_memory_bytes{instance="good"}', values: 16777216x4}
      - {series: 'hornet_circuit_memory_limit_bytes{instance="good"}', values: 33554432x4}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetCircuitMemoryNearLimit", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad", severity="warning"}', value: 1}]

  - interval: 5m
    input_series:
      - {series: 'hornet_info{instance="bad", roles="relay server"}', values: 1x84}
      - {series: 'hornet_cells_relayed_total{instance="bad"}', values: 0x84}
      - {series: 'hornet_bodies_relayed_total{instance="bad"}', values: 0x84}
      - {series: 'hornet_info{instance="good", roles="relay"}', values: 1x84}
      - {series: 'hornet_cells_relayed_total{instance="good"}', values: 0x84}
      - {series: 'hornet_bodies_relayed_total{instance="good"}', values: 0+1024x84}
      - {series: 'hornet_info{instance="client", roles="client"}', values: 1x84}
      - {series: 'hornet_cells_relayed_total{instance="client"}', values: 0x84}
      - {series: 'hornet_bodies_relayed_total{instance="client"}', values: 0x84}
    promql_expr_test:
      - expr: count by (instance, severity) (ALERTS{alertname="HornetRelayIdle", alertstate="firing"})
        eval_time: 7h
        exp_samples: [{labels: '{instance="bad", severity="info"}', value: 1}]
