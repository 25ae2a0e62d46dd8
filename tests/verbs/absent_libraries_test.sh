#!/usr/bin/env bash
# Usage: absent_libraries_test.sh COLANE RANKS. Runs them on a host that has neither libibverbs nor libpmix.
set -euo pipefail

if [[ $1 != isolated ]]; then
  as_user=(--map-current-user --keep-caps)
  ((EUID != 0)) || as_user=()
  exec unshare "${as_user[@]}" --mount "$0" isolated "$@"
fi
colane=$2 ranks=$3 output=$TEST_TMPDIR/output
export XDG_CONFIG_HOME=$TEST_TMPDIR/config

# says PATTERN COMMAND...: the command succeeds, and prints that.
says() {
  timeout 120 "${@:2}" 2>&1 | tee "$output"
  said "$1"
}

said() { grep -qE "$1" "$output" || { echo "FAILED: expected '$1'" && exit 1; }; }

# In this mount namespace, the system's folder of libraries becomes one of links to all its files but those.
folder=$(pkg-config --variable=libdir libibverbs)
mkdir "$TEST_TMPDIR"/{all,fewer}
mount --bind "$folder" "$TEST_TMPDIR/all"
ln -s "$TEST_TMPDIR"/all/* "$TEST_TMPDIR/fewer"
rm "$TEST_TMPDIR"/fewer/lib{ibverbs,pmix}.so*
mount --bind "$TEST_TMPDIR/fewer" "$folder"

reason='cannot load libibverbs .*No such file.*install rdma-core'
says 'transport shm' "$colane" run -n 2 "$ranks" transport
COLANE_TRANSPORTS=verbs,tcp says "transport tcp: .*$reason" "$colane" run -n 2 "$ranks" transport

says "verbs .*$reason" "$colane" info
said 'cannot load PMIx .*No such file.*install libpmix'

echo "who asks for a device hears why there is none"
if COLANE_DEVICE=mlx5_0 COLANE_RANKS=2 "$ranks" transport >"$output" 2>&1; then exit 1; fi
said "COLANE_DEVICE is 'mlx5_0', but .*$reason"
