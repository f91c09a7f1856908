# From the top of the checkout:
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16)    # keep it; later starts need the same one
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec web cat /var/lib/moorage/admin_password
name: moorage

x-moorage: &moorage
  build: ..
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    MOORAGE_DATABASE_URL: postgresql://moorage:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}@postgres/moorage
    MOORAGE_REDIS_URL: redis://redis:6379/0
    MOORAGE_PUBLIC_URL: ${MOORAGE_PUBLIC_URL:-}
    MOORAGE_BOOTSTRAP_TOKEN: ${MOORAGE_BOOTSTRAP_TOKEN:-}
    # The port is published on loopback alone, so only a proxy on this machine can reach it from outside.
    MOORAGE_TRUSTED_PROXIES: "*"
    MOORAGE_LOG_LEVEL: info
  volumes: ["data:/var/lib/moorage"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *moorage
    command: [web, --host, 0.0.0.0, --workers, "2"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 60s
  worker:
    <<: *moorage
    command: [worker]
    deploy: {replicas: 2}
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: moorage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, moorage]
      interval: 2s
      retries: 30
  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only wake-ups, so it stores nothing.
    command: [redis-server, --save, ""]

volumes:
  data:
  postgres:
