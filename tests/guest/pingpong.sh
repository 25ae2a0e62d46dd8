#!/usr/bin/env bash
# In a --veth or --pair guest: the two devices exchange messages, and these really cross the link between them.
set -euo pipefail

messages=50
pingpong() { ibv_rc_pingpong --gid-idx=1 --events --iters=$messages "$@"; }

client() {
  for _ in {1..20}; do
    pingpong "$@" 10.77.0.1 && return
    sleep 0.5 # The server may not be listening yet.
  done
  return 1
}

if [[ -e /sys/class/net/veth0 ]]; then
  link=veth0
  pingpong --ib-dev=rxe0 &
  client --ib-dev=rxe1
  wait $!
else
  link=eth0
  if ((GUEST_INDEX == 0)); then pingpong; else client; fi
fi

for direction in rx tx; do
  packets=$(<"/sys/class/net/$link/statistics/${direction}_packets")
  echo "$link: $packets $direction packets"
  ((packets >= messages))
done
