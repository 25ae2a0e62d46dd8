#!/usr/bin/env bash
# torchrun --no-python, through its agent's store.
# shellcheck source=tests/launchers/checks.sh
source tests/launchers/checks.sh
# shellcheck source=tests/launchers/isolate.sh
source tests/launchers/isolate.sh
torchrun=("$LAUNCHERS/torch/bin/torchrun" --no-python)

check_launcher RANK "${torchrun[@]}" --nproc-per-node=3
check_nine "${torchrun[@]}" --nproc-per-node=9
[[ -e $XDG_CONFIG_HOME/colane/key ]] || fail "the key did not come from the user's file"
succeeds 2 'rank [01] of 2:' "${torchrun[@]}" --standalone --nproc-per-node=2 "$scenario" links
succeeds 2 'rank [01] of 2:' env TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 \
  "${torchrun[@]}" --standalone --nproc-per-node=2 "$scenario" links
fails 'has another key' "${torchrun[@]}" --nproc-per-node=2 sh -c "COLANE_KEY=key\$RANK exec $scenario links"

echo "restarted workers ignore what the earlier ones left in the store"
succeeds 2 'again: rank [01] of 2:' "${torchrun[@]}" --nproc-per-node=2 --max-restarts=1 sh -c "
  test \$TORCHELASTIC_RESTART_COUNT = 0 && exec $scenario lose 1 throws
  test \$RANK = 0 && sleep 1
  echo again: \$($scenario links)"

echo "two agents make one job"
node="${torchrun[*]} --nnodes=2 --nproc-per-node=2 --master-addr=127.0.0.1"
succeeds 4 'rank [0-3] of 4:' sh -c "$node --node-rank=1 $scenario links & $node --node-rank=0 $scenario links && wait \$!"
