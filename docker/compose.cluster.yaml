# Two workers on PostgreSQL, behind nginx. See docs/operations.md.
name: nearwise-cluster

x-worker: &worker
  build: ..
  environment:
    NEARWISE_API_KEY: ${NEARWISE_API_KEY:?set it to the output of openssl rand -hex 32}
    NEARWISE_READ_KEY: ${NEARWISE_READ_KEY:-}
    NEARWISE_NOTIFY: ${NEARWISE_NOTIFY:-}
    NEARWISE_PUBLIC_URL: ${NEARWISE_PUBLIC_URL:-http://localhost:8000}
    NEARWISE_STORE: postgresql://nearwise@postgres/nearwise
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to the output of openssl rand -hex 32}
  depends_on:
    postgres: {condition: service_healthy}
  read_only: true
  tmpfs: /tmp
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 1m

services:
  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: nearwise
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on a local socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nearwise]
      interval: 2s
      retries: 60
    restart: unless-stopped

  # Each worker has a name of its own, here and in nginx.conf, because nginx hashes onto names.
  worker-1: *worker
  worker-2: *worker

  nginx:
    image: docker.io/library/nginx:1.28
    ports:
      - ${NEARWISE_PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      # nginx looks the workers' addresses up once, so it restarts when compose replaces one.
      worker-1: {condition: service_healthy, restart: true}
      worker-2: {condition: service_healthy, restart: true}
    restart: unless-stopped

volumes:
  database:
