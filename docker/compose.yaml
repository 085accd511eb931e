# One worker, with its SQLite store in a volume. See docs/operations.md.
name: nearwise

services:
  nearwise:
    build: ..
    image: localhost/nearwise
    pull_policy: build
    environment:
      NEARWISE_API_KEY: ${NEARWISE_API_KEY:?set it to the output of openssl rand -hex 32}
      NEARWISE_READ_KEY: ${NEARWISE_READ_KEY:-}
      NEARWISE_NOTIFY: ${NEARWISE_NOTIFY:-}
      NEARWISE_PUBLIC_URL: ${NEARWISE_PUBLIC_URL:-http://localhost:8000}
    ports:
      - ${NEARWISE_PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - store:/data
    read_only: true
    tmpfs: /tmp
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 1m  # A clean stop writes snapshots, which shortens the next load.

volumes:
  store:
