#!/usr/bin/env bash
# Starts the RabbitMQ of compose.yaml, runs every spec against it, restarts and
# alarms included, and removes it again. Arguments go to `harrier check`.
# Harrier runs on the host, so no container needs the Docker socket.
set -euo pipefail

# The hooks inherit both. Naming the project keeps the clean-up off any other that the caller has set.
export COMPOSE_PROJECT_NAME=harrier-example
COMPOSE_FILE=$(cd "$(dirname "$0")" && pwd)/compose.yaml
export COMPOSE_FILE

trap 'docker compose down --volumes' EXIT
docker compose up --detach

harrier check "amqp://guest:guest@127.0.0.1:${RABBITMQ_PORT:-5672}/" --wait 2m --dedicated \
  --restart-cmd 'docker compose restart --timeout 60 rabbitmq' \
  --crash-cmd 'docker compose kill rabbitmq && docker compose start rabbitmq' \
  --block-cmd 'docker compose exec -T rabbitmq rabbitmqctl set_vm_memory_high_watermark absolute 1' \
  --unblock-cmd 'docker compose exec -T rabbitmq rabbitmqctl set_vm_memory_high_watermark 0.6' \
  "$@"
