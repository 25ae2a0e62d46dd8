#!/usr/bin/env bash
# Usage: job_test.sh COLANE RANKS [CHECK...], in a --veth guest. Rank 0 uses rxe0 and rank 1 uses rxe1.
set -euo pipefail

colane=$1 ranks=$2
shift 2
export COLANE_TRANSPORTS=verbs COLANE_SPIN_US=0
output=$(mktemp)

# job PROGRAM [WRAPPER...]: runs one of ranks.cpp's programs, and keeps what it says.
job() {
  # shellcheck disable=SC2016
  timeout 60 "${@:2}" "$colane" run --keep-going -n 2 sh -c 'COLANE_DEVICE=rxe$COLANE_RANK exec "$@"' rank "$ranks" "$1" 2>&1 |
    tee "$output"
}

fail() {
  echo "FAILED: $1"
  exit 1
}

said() { grep -q -e "$1" "$output" || fail "the job did not say '$1'"; }

check_costs() {
  job costs
  said 'the counts hold'
}

check_killed() {
  if job killed; then fail "a job with a killed rank ended well"; fi
  said 'rank 0 has survived'
}

check_locked_memory() {
  local limited=(prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock)
  if job transport "${limited[@]}"; then fail "verbs worked with 64 KiB of locked memory"; fi
  said 'limited to 64 KiB.*needs 4096 KiB.*ulimit -l unlimited'
  COLANE_TRANSPORTS=verbs,tcp job transport "${limited[@]}"
  said 'transport tcp: .*limited to 64 KiB'
}

# Both ends join, but no RoCE packet crosses the link.
check_probe() {
  tc qdisc add dev veth0 root netem loss 100%
  COLANE_TRANSPORTS=verbs,tcp job transport
  tc qdisc del dev veth0 root
  said 'transport tcp: .*nothing gets through'
}

# packets FILTER: how many captured packets match.
packets() { tcpdump -nr "$capture" "$1" 2>/dev/null | wc -l; }

check_priority() {
  # 5 Mbit/s from rank 0 to rank 1, with DSCP 46 ahead of the rest.
  tc -batch - <<<'qdisc add dev veth0 root handle 1: tbf rate 5mbit burst 10k limit 4m
qdisc add dev veth0 parent 1:1 handle 2: prio bands 2 priomap 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1
filter add dev veth0 parent 2: protocol ip u32 match ip dsfield 184 0xfc flowid 2:1'
  capture=$(mktemp)
  coproc tcpdump -Z root --immediate-mode -i veth0 -s 64 -w "$capture" udp port 4791 2>&1
  local capturer=$COPROC_PID
  grep -q -m 1 listening <&"${COPROC[0]}"
  COLANE_HIGH_PRIORITY_TRAFFIC_CLASS=${COLANE_HIGH_PRIORITY_TRAFFIC_CLASS:-184} job lanes
  kill "$capturer"
  wait "$capturer"
  tc qdisc del dev veth0 root

  awk '/^beside bulk/ { holds = $5 >= 10 * $9 } END { exit !holds }' "$output" ||
    fail "the high lane's median is not 10 times below the normal lane's"
  # Opcode 4 or 5 is a whole send: the pings, as opposed to acknowledgements and bulk.
  local source dscp count
  for source in 10.77.0.1 10.77.0.2; do
    for dscp in 26 46; do
      count=$(packets "src $source and ip[1] >> 2 = $dscp and udp[8] & 0xfe = 4")
      echo "from $source with DSCP $dscp: $count sends"
      ((count >= 15)) || fail "a lane's pings do not carry its DSCP"
    done
  done
  (($(packets 'ip[1] >> 2 != 26 and ip[1] >> 2 != 46') == 0)) || fail "a packet carries neither lane's DSCP"
  (($(packets 'ip[1] >> 2 = 46 and greater 1000') == 0)) || fail "bulk data carries the high lane's DSCP"
}

(($# > 0)) || set -- costs killed locked_memory probe priority
for check; do
  echo "== $check"
  "check_$check"
done
