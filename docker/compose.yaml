# POSTGRES_PASSWORD=... docker compose --file docker/compose.yaml up --build --wait
name: pgkeras

services:
  db:
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        POSTGRES_VERSION: ${POSTGRES_VERSION:-18}
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the role postgres}
      # The images' own default differs between versions.
      PGDATA: /var/lib/postgresql/cluster
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    shm_size: 256mb
    volumes:
      - data:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the server that sets up a new cluster answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30

volumes:
  data:
