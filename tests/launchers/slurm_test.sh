#!/usr/bin/env bash
# A Slurm cluster of one node, with its own configuration and MUNGE daemon.
# shellcheck source=tests/launchers/checks.sh
source tests/launchers/checks.sh
# shellcheck source=tests/launchers/isolate.sh
source tests/launchers/isolate.sh
PATH=$PATH:/usr/sbin

# Short, since it holds Unix sockets.
cluster=$(mktemp -d /tmp/colane-slurm.XXXXXX)
daemons=()
stop_cluster() {
  (($? == 0)) || tail -n 20 "$cluster"/*.log
  kill "${daemons[@]}"
  wait
  rm -rf "$cluster"
}
trap stop_cluster EXIT

start() {
  "$@" >"$cluster/$1.log" 2>&1 &
  daemons+=($!)
}

export SLURM_CONF=$cluster/slurm.conf
mkdir "$cluster/state" "$cluster/spool"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$cluster/munge
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
TmpFS=$cluster
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=localhost Default=YES OverSubscribe=FORCE State=UP
END

mungekey --create --keyfile="$cluster/munge.key"
start munged --foreground --force --socket="$cluster/munge" --key-file="$cluster/munge.key" \
  --pid-file="$cluster/munged.pid" --seed-file="$cluster/munge.seed"
timeout 30 sh -c "until test -S $cluster/munge; do sleep 0.1; done"
start slurmctld -D
start slurmd -D
timeout 60 sh -c 'until sinfo --noheader --format=%T | grep -qx idle; do sleep 0.2; done'

check_launcher SLURM_PROCID srun --mpi=pmi2 -n 3
check_long_values srun --mpi=pmi2
check_launcher SLURM_PROCID srun --mpi=pmix -n 3
key_came_from_the_launcher
check_launcher SLURM_PROCID srun --mpi=none -n 3
fails 'use srun --mpi=pmix' srun --mpi=none -n 2 env SLURM_STEP_NUM_NODES=2 "$scenario" links
with_mpi mpich
fails 'MPI has taken' srun --mpi=pmi2 -n 2 "${steps[@]}" init run finalize
with_mpi openmpi
succeeds 2 'rank [01] of 2:' srun --mpi=pmix -n 2 env OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,sm' "${steps[@]}" init run finalize

batch() {
  succeeds "$1" "$2" sh -c "sbatch --wait -n 4 --output=$cluster/batch --wrap='$3' && cat $cluster/batch"
}
echo "a batch script's lone process is a job of its own, and so is each launcher's inside it"
batch 3 'rank [0-2] of 3:' "COLANE_RANKS=3 $scenario links"
batch 2 'rank [01] of 2:' "${mpirun[*]} -n 2 $scenario links"
succeeds 2 'rank [01] of 2:' srun --mpi=pmix -n 1 "${mpiexec[@]}" -n 2 "$scenario" links
