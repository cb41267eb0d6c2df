#!/bin/bash
#SBATCH --job-name=turnload
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=30

# Plays one run as a shard on each task, and merges the shards:
#
#   sbatch slurm.sbatch srr --rate 6 --duration 10m --endpoint http://router:8000
#
# turnload, the trace and RUN_DIR must be at the same paths on every node.
# TURNLOAD   the program (default: turnload on PATH)
# RUN_DIR    gets shard-0, shard-1, ... and merged (default: runs/slurm-<job id>)
# LEAD_TIME  seconds for the shards to load the trace and prime (default: 60)
set -euo pipefail

turnload=${TURNLOAD:-turnload}
dir=${RUN_DIR:-runs/slurm-$SLURM_JOB_ID}
start=$(($(date +%s) + ${LEAD_TIME:-60}))

# The srun of some Slurm releases does not inherit --cpus-per-task. One shard's
# end or failure must not stop the others. Nor does its exit status count, since a
# part of the run may miss a target that the whole meets: merge judges the whole.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait=0 --label \
	"$turnload" "$@" --shard auto --start-at "$start" --out "$dir/shard-{shard}" >/dev/null || true

"$turnload" merge "$dir" --out "$dir/merged"
