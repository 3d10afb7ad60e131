# Values for the prometheus-adapter Helm chart: how long an image waits in Triton's queues.
rules:
  custom:
    - seriesQuery: 'nv_inference_request_success{model="tilegate",namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name:
        as: tilegate_queue_milliseconds
      # The steps' waits add up. After a reload their names end in a number.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (
        rate(nv_inference_queue_duration_us{<<.LabelMatchers>>,model!~"tilegate.*"}[1m]))
        / 1000 / clamp_min(sum by (<<.GroupBy>>) (
        rate(nv_inference_request_success{<<.LabelMatchers>>,model="tilegate"}[1m])), 1)
