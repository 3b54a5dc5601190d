# The pool's database. docs/remote.md is the guide.
#
#   POOL_PASSWORD=… docker compose -f deploy/compose.yaml up -d
name: history-mcp

services:
  pool:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_DB: history
      POSTGRES_PASSWORD: ${POOL_PASSWORD:?choose a password for the database's administrator}
    ports:
      # Docker's published ports pass the host's firewall, and this one has no TLS. Widen it only to a VPN's address.
      - "${POOL_ADDRESS:-127.0.0.1}:${POOL_PORT:-5432}:5432"
    volumes:
      - data:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres, -d, history]
      interval: 10s
      timeout: 5s
      retries: 6

volumes:
  data:
