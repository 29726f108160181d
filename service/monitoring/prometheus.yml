global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gad-yolo
    authorization:
      credentials_file: api-key  # Compose writes it. A service without a key ignores it.
    static_configs:
      - targets: ["gad-yolo:8000"]
