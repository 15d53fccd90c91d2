#!/bin/bash
# A run longer than the time limit, which puts itself back in the queue until it has finished:
#   sbatch jobs/requeue.slurm nbody grow_bar.toml [--set KEY=VALUE]...
# The signal must leave time for one step and one checkpoint. Slurm may send it up to a minute early.
#SBATCH --job-name=hpcgal
#SBATCH --ntasks=64
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# The environment comes from the shell that submits. Or set it up here:
# module load ...; source ~/hpcgal-env/bin/activate

method=${1:?give a method and an input file, as in: m2m bar.toml}
input=${2:?give an input file}
folder=runs/$(basename "$input" .toml)-job$SLURM_JOB_ID

# If a rank dies, --wait ends the rest. Killing them at once could turn an orderly exit's status into 137.
status=0
srun --kill-on-bad-exit=0 --wait=15 \
  python -m "hpcgal.$method" "$input" --output "$folder" --resume "${@:3}" || status=$?

# 75 means stopped with a checkpoint. scancel ends this script too, so a cancelled job stays cancelled.
if [ "$status" -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
