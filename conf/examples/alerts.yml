# Prometheus alert rules for a Tidemark that is scraped as the job "tidemark".
groups:
  - name: tidemark
    rules:
      - alert: TidemarkDown
        expr: up{job="tidemark"} == 0
        for: 2m
        annotations:
          summary: "tidemarkd on {{ $labels.instance }} does not answer"
      - alert: TidemarkStreamStopped
        expr: tidemark_stream_state{state="stopped"} == 1
        annotations:
          summary: "{{ $labels.table }} waits for an operator; see tidemarkctl status"
      - alert: TidemarkStreamUnhealthy
        expr: tidemark_stream_healthy == 0
        for: 10m
        annotations:
          summary: "{{ $labels.table }} is failing, stale or has rows set aside"
      - alert: TidemarkPollsMissRows
        expr: increase(tidemark_stream_rows_missed_total[1d]) > 0
        annotations:
          summary: "{{ $labels.table }} changes without its watermark moving"
