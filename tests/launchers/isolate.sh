# shellcheck shell=bash
# Starts the sourcing test again in namespaces of its own: its daemons see only a loopback device, and end with it.
if [[ ${1:-} != isolated ]]; then
  as_user=(--map-current-user --keep-caps)
  ((EUID != 0)) || as_user=()
  exec unshare "${as_user[@]}" --net --uts --pid --fork --kill-child --mount-proc "$0" isolated
fi
hostname localhost
ip link set lo up
# getaddrinfo takes a host with no address but 127.0.0.1 for one without IPv4.
ip address add 127.0.0.2/8 dev lo
