# Targets: `gpu` (the default) and `cpu`. The wheels bring CUDA, so both start from slim Python.
ARG PYTHON=python:3.12.11-slim-bookworm

FROM ${PYTHON} AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY service service
COPY training training
COPY model_repo/traffic-t model_repo/traffic-t
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir /opt/wheel .

FROM wheel AS cpu-packages
RUN python -m venv /opt/venv
RUN /opt/venv/bin/pip install --no-cache-dir /opt/wheel/*.whl

FROM cpu-packages AS gpu-packages
RUN /opt/venv/bin/pip install --no-cache-dir "$(ls /opt/wheel/*.whl)[gpu]"

FROM ${PYTHON} AS base
RUN useradd --create-home --uid 10001 gad-yolo && install -d -o gad-yolo /cache
USER gad-yolo
WORKDIR /home/gad-yolo
ENV PATH=/opt/venv/bin:$PATH \
    GAD_YOLO_HOST=0.0.0.0 \
    GAD_YOLO_CACHE_DIR=/cache \
    GAD_YOLO_LOG_FORMAT=json
EXPOSE 8000
# The long start allows for building an engine.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30m CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.getenv('GAD_YOLO_PORT', 8000))); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["gad-yolo"]
CMD ["serve"]

FROM base AS cpu
COPY --from=cpu-packages /opt/venv /opt/venv
ENV GAD_YOLO_DEVICE=cpu

FROM base AS gpu
COPY --from=gpu-packages /opt/venv /opt/venv
ENV GAD_YOLO_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
