#!/usr/bin/env bash
# Open MPI's mpirun, through PMIx.
# shellcheck source=tests/launchers/checks.sh
source tests/launchers/checks.sh
with_mpi openmpi

check_launcher PMIX_RANK "${mpirun[@]}" -n 3
check_nine "${mpirun[@]}" -n 9
succeeds 4 'rank [01] of 2:' "${mpirun[@]}" -n 2 "${steps[@]}" init run finalize run
succeeds 4 'rank [01] of 2:' "${mpirun[@]}" -n 2 "${steps[@]}" run init run finalize

echo "the innermost launcher counts"
succeeds 2 'rank [01] of 2:' "${mpirun[@]}" -n 2 env SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 "$scenario" links
succeeds 2 'rank [01] of 2:' "${mpirun[@]}" -n 2 env -u OMPI_COMM_WORLD_RANK SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 \
  "$scenario" links
succeeds 3 'rank [0-2] of 3:' "${mpirun[@]}" -n 1 tools/colane run -n 3 "$scenario" links
key_came_from_the_launcher

echo "only a launcher that needs libpmix misses it"
mkdir "$TEST_TMPDIR/broken"
touch "$TEST_TMPDIR/broken/libpmix.so.2"
without=(env "LD_LIBRARY_PATH=$TEST_TMPDIR/broken")
succeeds 2 'rank [01] of 2:' "${without[@]}" COLANE_RANKS=2 "$scenario" links
succeeds 1 'PMIx.*: off: cannot load PMIx.*libpmix' "${without[@]}" tools/colane info
fails 'cannot load PMIx' "${mpirun[@]}" -n 2 "${without[@]}" "$scenario" links
succeeds 2 'rank [01] of 2:' "${mpirun[@]}" -n 2 "${without[@]}" "COLANE_RENDEZVOUS=file:$TEST_TMPDIR/meet" "$scenario" links
