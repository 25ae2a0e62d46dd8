#!/usr/bin/env bash
# The harness relays arguments, settings, both output streams, shared files and the exit status, and gives up on time.
set -euo pipefail
run=$PWD/tests/guest/run
cd "$TEST_TMPDIR"
mkdir shared

expect() { diff <(echo "$1") <(echo "$2"); }

status=0
# shellcheck disable=SC2016  # The guest expands these.
COLANE_RANKS=3 "$run" --share=shared bash -c '
  echo "$1, $COLANE_RANKS, $(ibv_devinfo --list | grep -o "rxe.")"
  echo complaint >&2
  echo kept >shared/file
  touch discarded
  sleep 1000 &
  exit 7' - "it's one argument" >out 2>err || status=$?
expect complaint "$(<err)"
expect 7 "$status"
expect "it's one argument, 3, rxe0" "$(<out)"
expect kept "$(<shared/file)"
[[ ! -e discarded ]]

status=0
"$run" --timeout=1 sleep 1000 || status=$?
expect 124 "$status"
