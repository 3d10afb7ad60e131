# Adds the gateway to ../compose.yaml. Paths are relative to that file. See docs/gateway.md.
#   ICAP_ALLOW=192.0.2.10 docker compose -f deploy/compose.yaml -f deploy/gateway/compose.yaml up
services:
  gateway:
    image: tilegate:0.1.0
    pull_policy: never # the other service builds it
    restart: unless-stopped
    stop_grace_period: 25s # each port drains for up to 10
    depends_on: [tilegate]
    entrypoint: [tilegate, gateway]
    command:
      - --url=tilegate:8001
      - --tls-ca=/etc/tilegate/tls/ca.crt
      - --tls-cert=/etc/tilegate/tls/tls.crt
      - --tls-key=/etc/tilegate/tls/tls.key
      - --icap-host=0.0.0.0
      - --icap-allow=${ICAP_ALLOW:?set it to the addresses of your proxies}
      - --http-host=0.0.0.0
      - --api-key-file=/etc/tilegate/tls/api-key
    ports:
      - "1344:1344"
      - "127.0.0.1:8080:8080" # add --http-cert and --http-key before you publish it further
    volumes:
      - ./gateway/tls:/etc/tilegate/tls:ro
    mem_limit: 2g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8080/health"]
      interval: 10s
      start_period: 30m # it is as healthy as the server
