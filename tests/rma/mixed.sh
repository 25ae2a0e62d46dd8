#!/usr/bin/env bash
# Usage: mixed.sh COLANE PROGRAM [ARG...], in a guest. Ranks 0 and 1 share memory, and rank 2 has only verbs.
set -euo pipefail

# shellcheck disable=SC2016
EXPECTED_TRANSPORTS=shm,verbs COLANE_SPIN_US=0 exec "$1" run -n 3 \
  sh -c '[ "$COLANE_RANK" != 2 ] || export COLANE_TRANSPORTS=verbs; exec "$@"' rank "${@:2}"
