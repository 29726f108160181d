# For `promtool test rules`. Instance `bad` has every fault, and `good` none.
rule_files:
  - ../../service/monitoring/alerts.yml
tests:
  - interval: 30s
    input_series:
      - {series: 'up{job="gad-yolo", instance="bad"}', values: 0x30}
      - {series: 'up{job="gad-yolo", instance="good"}', values: 1x17 0 1x11}
      - {series: 'gad_yolo_request_duration_seconds_bucket{instance="bad", le="0.5"}', values: 0+80x30}
      - {series: 'gad_yolo_request_duration_seconds_bucket{instance="bad", le="1"}', values: 0+100x30}
      - {series: 'gad_yolo_request_duration_seconds_bucket{instance="bad", le="+Inf"}', values: 0+100x30}
      - {series: 'gad_yolo_request_duration_seconds_bucket{instance="good", le="0.5"}', values: 0+99x30}
      - {series: 'gad_yolo_request_duration_seconds_bucket{instance="good", le="+Inf"}', values: 0+100x30}
      - {series: 'gad_yolo_frames_total{instance="bad"}', values: 0+1000x30}
      - {series: 'gad_yolo_frames_total{instance="good"}', values: 0+1000x30}
      - {series: 'gad_yolo_frames_dropped_total{instance="bad", reason="deadline"}', values: 0+50x30}
      - {series: 'gad_yolo_frames_dropped_total{instance="good", reason="bad_image"}', values: 0+50x30}
      - {series: 'gad_yolo_frames_dropped_total{instance="good", reason="overloaded"}', values: 0+1x30}
      - {series: 'gad_yolo_backend_fallback{instance="bad", name="traffic-t"}', values: 1x30}
      - {series: 'gad_yolo_backend_fallback{instance="good", name="traffic-t"}', values: 0x30}
      - {series: 'gad_yolo_camera_up{camera="north"}', values: 1x10 0x20}
      - {series: 'gad_yolo_camera_up{camera="south"}', values: 1x18 0x12}
    alert_rule_test:
      - eval_time: 10m
        alertname: GadYoloDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gad-yolo, instance: bad}
            exp_annotations: {summary: bad does not answer.}
      - eval_time: 10m
        alertname: GadYoloSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: More than 5% of frames on bad take over half a second.}
      - eval_time: 10m
        alertname: GadYoloShedding
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad drops more than 1% of its frames for lack of capacity.}
      - eval_time: 10m
        alertname: GadYoloFallenBack
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, name: traffic-t}
            exp_annotations: {summary: traffic-t runs on a slower back end. /models gives the cause.}
      - eval_time: 10m
        alertname: GadYoloCameraOffline
        exp_alerts:
          - exp_labels: {severity: warning, camera: north}
            exp_annotations: {summary: Camera north is offline or frozen. /cameras gives the cause.}
