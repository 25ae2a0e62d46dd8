#!/bin/bash
# Runs a command that needs tests/hosts/run, or says that this machine cannot.
set -euo pipefail

status=0
tests/hosts/run 1 true || status=$?
if ((status == 77)); then
  echo "SKIPPED: this machine allows no namespaces"
  exit 0
fi
exec "$@"
