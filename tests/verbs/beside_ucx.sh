#!/usr/bin/env bash
# Usage: beside_ucx.sh [SUITE...], in a guest, after ./dev bench has built the suites. Runs each benchmark on Soft-RoCE,
# and then its MPI twin on Open MPI with the reliable connections of UCX. Both check their data. The times mean nothing.
set -euo pipefail

(($# > 0)) || set -- p2p allreduce lanes rma
export COLANE_TRANSPORTS=verbs COLANE_SPIN_US=0
# UCX connects by datagrams, whose destination address it must not check on Soft-RoCE.
export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n
output=$(mktemp)

# The twins were linked with Open MPI's own folder.
prefix=$(ldd "bench-results/openmpi/$1" | awk '$1 ~ /^libmpi\.so/ { print $3 }')
mpirun=("${prefix%/lib/*}/bin/mpirun" --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1
  --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self --mca osc ucx)
# Otherwise Open MPI takes a remote lock around each atomic, and Soft-RoCE answers that with an access error.
mpirun+=(--mca osc_ucx_acc_single_intrinsic true)

fail() {
  echo "FAILED: $1"
  exit 1
}

packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }

# on_the_adapter COMMAND...: it succeeds, and its data crosses the device.
on_the_adapter() {
  local before
  before=$(packets)
  timeout 300 "$@" | tee "$output"
  echo "[$SECONDS s] $(($(packets) - before)) packets"
  (($(packets) - before >= 128 * 1024 / 4096)) || fail "the data did not cross rxe0"
}

# The cases and sizes that were measured in ordinary memory.
rows() { awk '/ ordinary / { print $1, $2, $3 }' "$output" | sed 's/ ordinary//' | sort; }

for suite; do
  options=(--milliseconds=10 '--sizes=8,128KiB')
  [[ $suite != lanes ]] || options=(--milliseconds=10 --sizes=128KiB --region=2MiB)
  on_the_adapter bazel-bin/tools/colane run -n 2 "bazel-bin/bench/$suite" "${options[@]}"
  grep -q '2 ranks over verbs' "$output" || fail "colane did not use verbs"
  ours=$(rows)
  on_the_adapter "${mpirun[@]}" -n 2 "bench-results/openmpi/$suite" "${options[@]}"
  [[ -n $ours && $ours == "$(rows)" ]] || fail "the two did not measure the same rows of $suite"
done
