#!/usr/bin/env bash
# Checks each deployment file with its own tool. docs/deployment.md says where to get them.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

hadolint Dockerfile
DUECAST_API_TOKEN=unused MODEL_REPOSITORY=/models docker-compose --file compose.yaml config --quiet

kustomize build kubernetes > "$scratch/manifests.yaml"
kubernetes-validate --strict "$scratch/manifests.yaml"

promtool check rules monitoring/alerts.yaml
promtool test rules monitoring/alerts_test.yaml

# promtool parses the dashboard's queries once they are dressed as recording rules.
jq '{groups: [{name: "dashboard", rules: [.panels[] | .id as $id | .targets[]
      | {record: "panel_\($id)_\(.refId)", expr: (.expr | gsub("\\$__rate_interval"; "5m"))}]}]}' \
  monitoring/dashboard.json > "$scratch/dashboard.yaml"
promtool check rules "$scratch/dashboard.yaml"
