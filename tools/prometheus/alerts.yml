# SPDX-License-Identifier: GPL-2.0
# Alert rules for a scrape job called "hornet". hornetd takes a snapshot every 5 minutes,
# so each window spans several.
groups:
  - name: hornet
    rules:
      - alert: HornetDown
        expr: up{job="hornet"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'hornetd does not answer. Run "hornet doctor".'

      - alert: HornetMetricsStale
        expr: abs(time() - hornet_snapshot_timestamp_seconds) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The snapshot is old, or a clock is wrong. Run "hornet doctor".'

      - alert: HornetOutOfService
        expr: hornet_warning{code=~"clock|onion_keys|onion_key_floor|revoked|unregistered"} == 1
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: 'The warning {{ $labels.code }} keeps traffic away. Run "hornet status".'

      - alert: HornetWarning
        expr: hornet_warning{code!~"clock|onion_keys|onion_key_floor|revoked|unregistered"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'The warning {{ $labels.code }} stands. Run "hornet status".'

      - alert: HornetCertificateExpiring
        expr: hornet_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels:
          severity: critical
        annotations:
          summary: 'The certificate ends within a week. Run "hornet key renew".'

      - alert: HornetOverloaded
        expr: >-
          rate(hornet_drops_total{
            reason=~"rate|setup_rate|core_rate|opening_rate|handshake_rate|circuit_limit|no_daemon"
          }[30m]) > 10
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Load is refused, as drop_{{ $labels.reason }}. See "hornet top", and raise the limit.'

      - alert: HornetCannotSend
        expr: rate(hornet_drops_total{reason=~"no_route|transmit|no_memory"}[30m]) > 10
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'The host loses packets, as drop_{{ $labels.reason }}. Run "hornet doctor".'

      - alert: HornetFragmenting
        expr: rate(hornet_tx_fragmented_total[1h]) / rate(hornet_tx_packets_total[1h]) > 0.5
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: 'Most packets go as fragments. Run "hornet doctor mtu".'

      - alert: HornetLinksNearLimit
        expr: hornet_links / hornet_links_limit > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The table of links is nearly full. Raise max-links.'

      # The last quarter is kept for neighbours that have few.
      - alert: HornetCircuitsNearLimit
        expr: hornet_circuits / hornet_circuits_limit > 0.7
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Busy neighbours will be refused circuits. Raise max-circuits.'

      # Eviction starts at three quarters, and stops at five eighths.
      - alert: HornetCircuitMemoryNearLimit
        expr: hornet_circuit_memory_bytes / hornet_circuit_memory_limit_bytes > 0.6
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'Circuits will be reset for want of memory. Raise circuit-memory.'

      - alert: HornetRelayIdle
        expr: >-
          increase(hornet_cells_relayed_total[1d]) + increase(hornet_bodies_relayed_total[1d]) == 0
          and on (job, instance) hornet_info{roles=~"relay.*"}
        for: 6h
        labels:
          severity: info
        annotations:
          summary: 'This relay carries next to nothing. Run "hornet doctor".'
