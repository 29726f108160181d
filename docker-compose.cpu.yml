# Without a GPU: docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
services:
  gad-yolo:
    build:
      target: cpu
    image: gad-yolo:cpu
    deploy: !reset null
