# The service on a GPU, with Prometheus and Grafana. docs/gpu-host.md explains the variables.
name: gad-yolo

x-long-running: &long-running
  restart: unless-stopped
  logging:
    driver: local

services:
  gad-yolo:
    <<: *long-running
    build:
      context: .
      target: gpu
    image: gad-yolo:gpu
    pull_policy: build
    ports:
      - "${GAD_YOLO_PUBLISHED_ON:-127.0.0.1}:8000:8000"
    env_file:
      - path: .env
        required: false
    environment:
      # The service refuses to start if this is not a loopback address and there is no key.
      GAD_YOLO_PUBLISHED_ON: ${GAD_YOLO_PUBLISHED_ON:-127.0.0.1}
      GAD_YOLO_API_KEY: ${GAD_YOLO_API_KEY:-}
      GAD_YOLO_ALLOWED_HOST: gad-yolo,${GAD_YOLO_ALLOWED_HOST:-localhost}
      GAD_YOLO_MODEL: ${GAD_YOLO_MODEL:-traffic-t}
      GAD_YOLO_MODEL_REPO: /models
      GAD_YOLO_CAMERAS: ${GAD_YOLO_CAMERAS:-/config/cameras.yaml}
    volumes:
      - engines:/cache
      - ./model_repo:/models:ro
      - ./config:/config:ro
    stop_grace_period: 60s
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  prometheus:
    <<: *long-running
    image: prom/prometheus:v3.5.0
    ports:
      - "127.0.0.1:9090:9090"
    configs:
      - source: api-key
        target: /etc/prometheus/api-key
    volumes:
      - ./service/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./service/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *long-running
    image: grafana/grafana:12.1.1
    ports:
      - "127.0.0.1:3000:3000"
    environment:
      # Anyone on this host may look, and nobody can log in to change anything.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/gad-yolo.json
      # Grafana would otherwise call its makers.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./service/monitoring/grafana:/etc/grafana/provisioning:ro

  locust:
    profiles: [load]
    image: locustio/locust:2.40.4
    command: [--locustfile, /project/loadtest/locustfile.py, --host, "http://gad-yolo:8000"]
    ports:
      - "127.0.0.1:8089:8089"
    environment:
      GAD_YOLO_API_KEY: ${GAD_YOLO_API_KEY:-}
    volumes:
      - ./loadtest:/project/loadtest:ro
      - ./docs/images:/project/docs/images:ro
    depends_on:
      gad-yolo:
        condition: service_healthy

configs:
  api-key:
    content: ${GAD_YOLO_API_KEY:-unused}

volumes:
  engines:
  prometheus:
