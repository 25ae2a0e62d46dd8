#!/usr/bin/env bash
# Programs that use MPI and colane side by side.
# shellcheck source=tests/launchers/checks.sh
source tests/launchers/checks.sh

succeeds 3 'both sum to (3|6|9)$' "${mpirun[@]}" -n 3 examples/beside_mpi
for ranks in 3 4; do
  succeeds "$ranks" 'all [1-9][0-9]+ answers are the same' "${mpirun[@]}" -n "$ranks" tests/embedding/differential
done
cat "$output"
