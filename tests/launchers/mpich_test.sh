#!/usr/bin/env bash
# MPICH's mpiexec, through PMI.
# shellcheck source=tests/launchers/checks.sh
source tests/launchers/checks.sh
with_mpi mpich

check_launcher PMI_RANK "${mpiexec[@]}" -n 3
check_long_values "${mpiexec[@]}"
check_nine "${mpiexec[@]}" -n 9
# A proxy for each process, as on three hosts.
check_launcher PMI_RANK "$LAUNCHERS/mpich/bin/mpiexec" -launcher fork -hosts 127.0.0.1,127.0.0.2,127.0.0.3 \
  -localhost 127.0.0.1 -n 3
succeeds 3 'rank [0-2] of 3:' "${mpiexec[@]}" -pmi-port -n 3 "$scenario" links
succeeds 2 'rank [01] of 2:' "${mpiexec[@]}" -n 2 "${steps[@]}" init run finalize
succeeds 4 'rank [01] of 2:' "${mpiexec[@]}" -n 2 "${steps[@]}" run init run finalize
fails 'MPI has taken' "${mpiexec[@]}" -n 2 "${steps[@]}" init finalize run
fails 'PMI_FD is 99, which is no open socket' "${mpiexec[@]}" -n 2 env PMI_FD=99 "$scenario" links
key_came_from_the_launcher
