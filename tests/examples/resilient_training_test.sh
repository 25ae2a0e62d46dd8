#!/bin/bash
# Usage: resilient_training_test.sh COLANE EXAMPLE
set -eu

expect() {
  [ "$(grep -c "$2" <<<"$output")" = "$1" ] && return
  printf 'expected %s lines with "%s" in:\n%s\n' "$1" "$2" "$output"
  exit 1
}

for run in shm:0 shm:2 tcp:0 tcp:3; do
  victim=${run#*:}
  output=$(COLANE_TRANSPORTS=${run%:*} timeout 60 "$1" run -n 4 --keep-going "$2" "$victim" 2>&1) || true
  expect 1 "rank $victim was killed by signal 9"
  expect 1 "step 4 failed; 3 ranks redo it"
  expect 3 "one of 3, has the right weights"
done
