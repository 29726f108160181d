# The cameras that `docker compose up` reads. docs/cameras.md lists the keys.
# Keep passwords in .env, which git ignores, and refer to them as below.
cameras:
#  - id: north
#    url: rtsp://viewer:${NORTH_PASSWORD}@north.example/stream1
