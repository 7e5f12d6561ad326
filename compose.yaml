# docs/deploying.md has the first steps: the workspace must be made before `docker compose up`.
name: carecast

services:
  app:
    build: .
    restart: unless-stopped
    init: true
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in the file .env}
      # A proxy on the host arrives from Docker's gateway. Only this machine can reach the port below.
      FORWARDED_ALLOW_IPS: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    ports:
      - 127.0.0.1:8000:8000
    networks: [default, database]
    volumes:
      - app:/var/lib/carecast
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 8192
      core: 0 # A core dump would hold raw data.
    logging:
      driver: local # It rotates.

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: carecast
      POSTGRES_DB: carecast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in the file .env}
    healthcheck:
      # Over TCP, since the server that first sets up the database listens only on a socket.
      test: [CMD, pg_isready, --quiet, --host, 127.0.0.1, --username, carecast]
      interval: 5s
      retries: 12
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local

networks:
  database:
    internal: true

volumes:
  app:
  postgres:
