#!/usr/bin/env bash
# Usage: pair_test.sh CONFORMANCE [ARG...], in --pair guests. Each is a host with one rank of the scenarios that leave
# their job intact.
set -euo pipefail

export COLANE_TRANSPORTS=verbs COLANE_SPIN_US=0 COLANE_KEY=verbs-between-two-guests
export COLANE_RENDEZVOUS=10.77.0.1:7700 COLANE_SIZE=2 COLANE_RANK=$GUEST_INDEX

output=$(mktemp)
"$@" | tee "$output"
if ((GUEST_INDEX == 0)); then
  (($(grep -c '^ok ' "$output") == $("$1" --list | grep -c ' intact$')))
fi
