# cellsvm on one machine. It has no default secret, so first, in this folder:
#   (umask 077; printf 'CELLSVM_API_KEY=%s\nVALKEY_PASSWORD=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env)
# Then:
#   docker compose up --detach --build --scale worker=2
# Add `--profile gpu` before `up` for a CUDA worker. Other CELLSVM_* settings go in the file settings.env.
name: cellsvm

x-confined: &confined
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 50m}  # or it would grow without end

x-environment: &environment
  CELLSVM_REDIS_URL: redis://:${VALKEY_PASSWORD:?Set it in docker/.env, to letters and digits}@valkey:6379

x-cellsvm: &cellsvm
  <<: *confined
  build: &build
    context: ..
    dockerfile: docker/Dockerfile
    args: &args
      PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.14-slim}
  stop_grace_period: 30s
  environment: *environment
  env_file:
    - {path: settings.env, required: false}
  volumes:
    - data:/data
    - /tmp  # on disk, since uploads pass through it
  networks: [default, queue]
  depends_on:
    valkey: {condition: service_healthy}

x-worker: &worker
  <<: *cellsvm
  command: [cellsvm, worker]
  cpus: ${WORKER_CPUS:-0}  # 0 is no limit
  mem_limit: ${WORKER_MEMORY:-0}
  memswap_limit: ${WORKER_MEMORY:-0}
  healthcheck:
    test: [CMD, cellsvm-probe, worker]
    interval: 30s
    timeout: 20s
    start_period: 3m

services:
  api:
    <<: *cellsvm
    command: [cellsvm, serve, --host, 0.0.0.0, --workers, "0"]
    environment:
      <<: *environment
      CELLSVM_API_KEY: ${CELLSVM_API_KEY:?Set it in docker/.env, for example to the output of openssl rand -hex 24}
      CELLSVM_PREDICTION_KEYS: ${CELLSVM_PREDICTION_KEYS:-}
      CELLSVM_METRICS_KEY: ${CELLSVM_METRICS_KEY:-}
    ports:
      # Plain HTTP, so only for this machine, where a proxy can add TLS.
      - ${PUBLISH_AT:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, cellsvm-probe, api]
      interval: 10s
      timeout: 10s
      start_period: 3m

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *environment
      CELLSVM_DEVICE: cuda  # it stops, rather than train on the CPU unnoticed
    build:
      <<: *build
      args: {<<: *args, EXTRAS: cuda}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  valkey:
    <<: *confined
    image: ${VALKEY_IMAGE:-valkey/valkey:9}
    user: valkey
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?Set it in docker/.env, to letters and digits}
    # The settings come on standard input, since anyone on the host can read a command line.
    command:
      - sh
      - -c
      - |
        exec valkey-server - "$$@" <<SETTINGS
        requirepass "$$REDISCLI_AUTH"
        appendonly yes
        appendfsync always
        save ""
        SETTINGS
      - valkey
    volumes:
      - valkey:/data
    networks: [queue]
    healthcheck:
      test: [CMD, sh, -c, 'valkey-cli "$$@" ping | grep -q PONG', valkey]
      interval: 2s  # the others wait for the first check
      timeout: 5s
      start_period: 1m

networks:
  default:
  queue: {internal: true}

volumes:
  data:
  valkey:
