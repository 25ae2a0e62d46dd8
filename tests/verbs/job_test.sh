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
  timeout 180 "${@:2}" "$colane" run --keep-going -n 2 sh -c 'COLANE_DEVICE=rxe$COLANE_RANK exec "$@"' rank "$ranks" "$1" 2>&1 |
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

# cut_off COMMAND...: runs it while bulk data flows.
cut_off() {
  : >"$output"
  job cut_off &
  until grep -q flowing "$output"; do
    kill -0 $! || fail "the job ended before it was cut off"
    sleep 0.2
  done
  local ranks_job=$!
  "$@"
  wait "$ranks_job" || fail "the job did not end well"
  said 'rank 0 is cut off'
  said 'rank 1 is cut off'
}

check_port_down() {
  cut_off ip link set veth1 down
  ip link set veth1 up
}

# The receiver has no request that could fail, so only the job can tell it.
check_silence() {
  cut_off tc qdisc add dev veth0 root netem loss 100%
  tc qdisc del dev veth0 root
}

# Opcode 4 or 5: the pings, as opposed to acknowledgements and bulk.
whole_send='udp[8] & 0xfe = 4'

# packets FILTER: how many captured packets match.
packets() { tcpdump -nr "$capture" "$1" 2>/dev/null | awk '$2 == "veth0"' | wc -l; }

# queueing DSCP: how many bulk packets rank 0's small sends of that class found queued, and how many they waited for.
# It follows the order of packets into the queue (mirror0) and out of it (veth0), so the machine's load does not matter.
queueing() {
  tcpdump -nqtr "$capture" "src 10.77.0.1 and (greater 1000 or (ip[1] >> 2 = $1 and $whole_send))" 2>/dev/null | awk '
    { bulk = $NF > 900 }
    $1 == "mirror0" && bulk { entered++ }
    $1 == "veth0" && bulk { left++ }
    $1 == "mirror0" && !bulk { found += entered - left; left_before[++sent] = left }
    $1 == "veth0" && !bulk { waited += left - left_before[++gone] }
    END { print found + 0, waited + 0 }'
}

# captured PROGRAM [TC_COMMANDS]: runs it over a FIFO of 5 Mbit/s from rank 0 to rank 1, which the commands may change.
captured() {
  ip link add mirror0 mtu 9000 up type dummy
  tc -batch - <<<"qdisc add dev veth0 root handle 1: tbf rate 5mbit burst 10k limit 4m
qdisc add dev veth0 clsact
filter add dev veth0 egress protocol ip matchall action mirred egress mirror dev mirror0
${2-}"
  capture=$(mktemp)
  coproc tcpdump -Z root --immediate-mode -i any -s 64 -B 16384 -w "$capture" udp port 4791 2>&1
  local capturer=$COPROC_PID
  grep -q -m 1 listening <&"${COPROC[0]}"
  COLANE_HIGH_PRIORITY_TRAFFIC_CLASS=${COLANE_HIGH_PRIORITY_TRAFFIC_CLASS:-184} job "$1"
  kill "$capturer"
  wait "$capturer"
  tc qdisc del dev veth0 clsact
  tc qdisc del dev veth0 root
}

# The median number of bulk packets that rank 0's high pings waited for. The normal lane's probes are shorter.
median_wait() {
  local pings="ip[1] >> 2 = 46 and $whole_send and udp[4:2] >= 40"
  tcpdump -nqtr "$capture" "src 10.77.0.1 and (greater 1000 or ($pings))" 2>/dev/null | awk '
    { bulk = $NF > 900 }
    $1 == "veth0" && bulk { left++ }
    $1 == "mirror0" && !bulk { left_before[++sent] = left }
    $1 == "veth0" && !bulk { print left - left_before[++gone] }' |
    sort -n | awk '{ waits[NR] = $1 } END { if (NR >= 30) print waits[int(NR / 2)] }'
}

# The link ignores the marking, which only tells the lanes apart in the capture.
check_fifo() {
  local unlimited limited
  COLANE_QUEUE_DELAY_US=0 captured fifo
  unlimited=$(median_wait)
  ip link del mirror0
  captured fifo
  limited=$(median_wait)
  ip link del mirror0
  [[ $unlimited && $limited ]] || fail "the capture lacks pings"
  echo "a high ping waited for $unlimited bulk packets with no limit on the queue, and for $limited by default"
  ((unlimited >= 16)) || fail "the pings met no queue"
  ((4 * limited <= unlimited)) || fail "the normal lane did not keep the queue short"
}

# DSCP 46 goes ahead of the rest, and that alone is to help the pings.
check_priority() {
  COLANE_QUEUE_DELAY_US=0 captured lanes \
    'qdisc add dev veth0 parent 1:1 handle 2: prio bands 2 priomap 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1
filter add dev veth0 parent 2: protocol ip u32 match ip dsfield 184 0xfc flowid 2:1'

  local normal_found normal_waited high_found high_waited
  read -r normal_found normal_waited < <(queueing 26)
  read -r high_found high_waited < <(queueing 46)
  ip link del mirror0
  echo "normal sends found $normal_found bulk packets queued, and waited for $normal_waited"
  echo "high sends found $high_found bulk packets queued, and waited for $high_waited"
  ((normal_found >= 30 && high_found >= 30)) || fail "the pings met no queue"
  ((10 * normal_waited >= 9 * normal_found)) || fail "the normal lane's pings did not wait their turn"
  ((10 * high_waited <= high_found)) || fail "the high lane's pings waited for more than a tenth of the queue"
  local source dscp count
  for source in 10.77.0.1 10.77.0.2; do
    for dscp in 26 46; do
      count=$(packets "src $source and ip[1] >> 2 = $dscp and $whole_send")
      echo "from $source with DSCP $dscp: $count sends"
      ((count >= 15)) || fail "a lane's pings do not carry its DSCP"
    done
  done
  (($(packets 'ip[1] >> 2 != 26 and ip[1] >> 2 != 46') == 0)) || fail "a packet carries neither lane's DSCP"
  (($(packets 'ip[1] >> 2 = 46 and greater 1000') == 0)) || fail "bulk data carries the high lane's DSCP"
}

(($# > 0)) || set -- costs killed locked_memory probe priority fifo silence port_down
for check; do
  echo "== $check"
  "check_$check"
done
