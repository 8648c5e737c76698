#!/bin/bash
# A sweep on a Slurm allocation. Its arguments are keys of `cgray sweep`, and must include out=.
# Activate cgray's environment before you submit it. When it is requeued, it resumes.
#SBATCH --job-name=cgray
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0  # All of each node's memory. With --exclusive alone, a job gets only the default.
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

on() { srun --nodes=1 --ntasks=1 --overlap --cpu-bind=none --nodelist="$1" "${@:2}"; }
on "${nodes[0]}" ray start --block --head --port="$port" --include-dashboard=false &
for node in "${nodes[@]:1}"; do
  on "$node" ray start --block --address="$address" &  # It retries until the head is up.
done

# The batch script runs on the first node. A straggler can still join later.
python - "$address" "${#nodes[@]}" <<'END'
import sys, time, ray
deadline = time.monotonic() + 600
while time.monotonic() < deadline:
    try:
        ray.init(sys.argv[1], ignore_reinit_error=True, logging_level="ERROR")
        if sum(node["Alive"] for node in ray.nodes()) >= int(sys.argv[2]):
            break
    except ConnectionError:
        pass
    time.sleep(2)
END

exec cgray sweep cluster.address="$address" resume=true "$@"
