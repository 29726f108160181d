groups:
  - name: gad-yolo
    rules:
      - alert: GadYoloDown
        expr: up{job="gad-yolo"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: GadYoloSlow
        expr: >
          histogram_quantile(0.95,
            sum by (instance, le) (rate(gad_yolo_request_duration_seconds_bucket[2m]))) > 0.5
          or histogram_quantile(0.95,
            sum by (instance, le) (rate(gad_yolo_stage_duration_seconds_bucket{stage="queue"}[2m]))
          ) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of frames on {{ $labels.instance }} take over half a second."

      - alert: GadYoloShedding
        expr: >
          sum by (instance) (
            rate(gad_yolo_frames_dropped_total{reason=~"overloaded|deadline|replaced"}[2m]))
          > 0.01 * sum by (instance) (rate(gad_yolo_frames_total[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops more than 1% of its frames for lack of capacity."

      - alert: GadYoloFallenBack
        expr: gad_yolo_backend_fallback == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} runs on a slower back end. /models gives the cause."

      - alert: GadYoloCameraOffline
        expr: gad_yolo_camera_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} is offline or frozen. /cameras gives the cause."
