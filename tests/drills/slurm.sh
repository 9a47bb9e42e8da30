#!/bin/bash
# A comparison on a real one-node Slurm, through a time-out warning and a requeue. It takes a few minutes.
# Needs root, `bench` on the PATH, and Debian's slurm-wlm and munge. Its daemons are its own, on loopback.
set -euo pipefail
state=$(mktemp -d)
chmod 755 "$state"
export SLURM_CONF=$state/slurm.conf BENCH_RESULTS=$state/results BENCH_OFFLINE=1 OMP_NUM_THREADS=1
daemons=()

finish() {
    code=$?
    set +e
    if ((code)); then tail -n 15 "$state"/*.log "$state"/results/slurm/*/*.err; fi
    timeout 5 scancel --me
    for _ in {1..15}; do [[ -z $(timeout 2 squeue --noheader) ]] && break; sleep 1; done
    kill "${daemons[@]}"
    wait
    rm -rf "$state"
    exit $code
}
trap finish EXIT
trap 'exit 1' INT TERM

await() {
    for _ in {1..600}; do eval "$1" && return; sleep 0.3; done
    echo "Gave up waiting for: $1"
    return 1
}

read -r controller_port node_port < <(python -c "
import socket
print(*(each.getsockname()[1] for each in [socket.create_server(('127.0.0.1', 0)) for _ in range(2)]))")
mkdir "$state/controller" "$state/node"
cat >"$SLURM_CONF" <<CONF
ClusterName=drill
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --socket "$state/munge.socket" --key-file "$state/munge.key" --pid-file "$state/munge.pid" \
    --seed-file "$state/munge.seed" &>"$state/munge.log" &
daemons+=($!)
await "[[ -S $state/munge.socket ]]"
slurmctld -D &>"$state/controller.log" &
daemons+=($!)
slurmd -D -N localhost &>"$state/node.log" &
daemons+=($!)
await 'kill -0 "${daemons[@]}" || exit 1; [[ $(sinfo --noheader --format=%t) == idle ]]'

compare=(bench compare cyclegan --task depth --preset tiny --device cpu --set style.steps=60 --set task.steps=2)
submit=("${compare[@]}" --slurm --slurm-set cpus_per_task=1 --slurm-set mem=1G --slurm-set time=20)
"${submit[@]}"
before=$(squeue --noheader --format=%i | sort)
"${submit[@]}"
[[ $(squeue --noheader --format=%i | sort) == "$before" ]]
[[ $(bench runs) == *queued* ]]

await "grep -qs step $BENCH_RESULTS/stages/style-*/log.jsonl"
job=$(cat "$BENCH_RESULTS"/stages/style-*/job.txt)
scancel --signal=USR2 "$job"  # what Slurm sends before the time limit
await "scontrol show job $job | grep -q 'JobState=PENDING'"
scontrol update JobId="$job" StartTime=now  # a requeued job is held back for a while
await '[[ -z $(squeue --noheader) ]]'

scontrol show job "$job" | grep 'Restarts=1'
grep -h Resuming "$BENCH_RESULTS"/slurm/*/"$job"_0_log.err
bench runs
[[ -z $(bench runs | grep -v ' done ') ]]
grep -ih "^measured.*,cyclegan," "$BENCH_RESULTS"/tables/kitti-depth*.csv
"${submit[@]}" >/dev/null
[[ -z $(squeue --noheader) ]]
echo "Passed: the comparison ended, through one requeued job."
