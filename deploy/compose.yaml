# Set SECRET_KEY and POSTGRES_PASSWORD (letters and digits), then: docker compose -f deploy/compose.yaml up --build
name: toolplane

x-toolplane: &toolplane
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    SECRET_KEY: ${SECRET_KEY:?Set SECRET_KEY to 50 or more random characters}
    DATABASE_URL: postgresql://toolplane:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}@postgres/toolplane
    REDIS_URL: redis://cache/0
    CELERY_BROKER_URL: redis://broker/0
    TOOLPLANE_PUBLIC_URL: ${TOOLPLANE_PUBLIC_URL:-}
  # Upstream credentials, one NAME=value a line.
  env_file: [{path: .env, required: false}]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}
    cache: {condition: service_started}
    broker: {condition: service_started}

services:
  init:
    <<: *toolplane
    command: [toolplane, init]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *toolplane
    # Loopback only: put a TLS proxy in front.
    ports: ["127.0.0.1:8080:8080"]
    # The audit spool must outlive the container.
    volumes: ["spool:/data"]
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s

  worker:
    <<: *toolplane
    command: [celery, -A, toolplane, worker, --concurrency, "2"]

  beat:
    <<: *toolplane
    command: [celery, -A, toolplane, beat]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: toolplane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, toolplane]
      interval: 2s
      retries: 30
    restart: unless-stopped

  cache:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

  # Apart from the cache, whose eviction would drop tasks. A lost task is offered again, so nothing is saved.
  broker:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  postgres:
  spool:
