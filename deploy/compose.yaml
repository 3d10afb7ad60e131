# One GPU box. Put tls.crt, tls.key and ca.crt in deploy/tls first: see docs/deploying.md.
name: tilegate

services:
  tilegate:
    image: tilegate:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true # reaps the steps of a Triton that was killed
    stop_grace_period: 45s # it drains for up to 30
    ports:
      - "8001:8001"
      - "127.0.0.1:8002:8002" # /metrics and /health have no TLS
    volumes:
      - ./tls:/etc/tilegate/tls:ro
      - plans:/var/cache/tilegate
    # Every image crosses shared memory on its way to a Python step, and one may have 64 MiB.
    shm_size: 4gb
    read_only: true
    tmpfs:
      - /tmp:exec,mode=1777
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    healthcheck:
      # It answers 200 only while pictures pass through all five steps, a probe's if no caller's.
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8002/health"]
      interval: 10s
      timeout: 5s
      retries: 3
      start_period: 30m # the first start builds the plans

volumes:
  plans:
