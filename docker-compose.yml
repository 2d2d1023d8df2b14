name: subskill

x-subskill: &subskill
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    SUBSKILL_SECRETS_DIR: /secrets
  volumes: ["secrets:/secrets:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-healthcheck: &healthcheck
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  # Makes the passwords and the admin key at the first start, and keeps them ever after.
  secrets:
    <<: *subskill
    restart: "no"
    volumes: ["secrets:/secrets"]
    depends_on: {}
    command:
      - sh
      - -ec
      - |
        umask 077
        cd /secrets
        for name in postgres redis subskill_api_key; do
          test -s $$name || python -c 'import secrets; print(secrets.token_hex(32))' > $$name
        done
        echo "postgresql://subskill:$$(cat postgres)@postgres:5432/subskill" > subskill_database_url
        echo "redis://:$$(cat redis)@redis:6379/0" > subskill_broker_url

  postgres:
    image: postgres:18
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256mb
    environment:
      POSTGRES_USER: subskill
      POSTGRES_DB: subskill
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes: ["database:/var/lib/postgresql", "secrets:/secrets:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      # Over TCP, since the server that first fills the volume answers on its socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, subskill]

  # It carries only the names and ids of jobs that the database holds, so it keeps nothing on disk.
  redis:
    image: redis:8
    restart: unless-stopped
    user: "10001"
    command: [sh, -c, 'exec redis-server --port 6379 --save "" --requirepass "$$(cat /secrets/redis)"']
    volumes: ["secrets:/secrets:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *healthcheck
      test: [CMD-SHELL, 'REDISCLI_AUTH="$$(cat /secrets/redis)" redis-cli -p 6379 ping | grep -q PONG']

  migrate:
    <<: *subskill
    restart: "no"
    command: [subskill, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *subskill
    command: [subskill, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["${SUBSKILL_LISTEN:-127.0.0.1:8000}:8000"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]

  fit-worker:
    <<: *subskill
    command: [subskill, worker, --queue, fit]
    healthcheck:
      <<: *healthcheck
      test: [CMD, subskill, check-worker, --queue, fit]

  train-worker:
    <<: *subskill
    command: [subskill, worker, --queue, train]
    healthcheck:
      <<: *healthcheck
      test: [CMD, subskill, check-worker, --queue, train]

volumes:
  database:
  secrets:
