apiVersion: 1
providers:
  - name: gad-yolo
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
