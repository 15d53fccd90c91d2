#!/bin/bash
# One run on GPU nodes, with one rank for each GPU:  sbatch jobs/gpu.slurm m2m bar.toml [--set KEY=VALUE]...
# If it meets the time limit, submit it again with:  --output runs/FOLDER
#SBATCH --job-name=hpcgal
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --time=00:30:00
#SBATCH --signal=USR1@120
set -euo pipefail

# The environment comes from the shell that submits. Or set it up here:
# module load ...; source ~/hpcgal-env/bin/activate

method=${1:?give a method and an input file, as in: m2m bar.toml}
input=${2:?give an input file}
folder=runs/$(basename "$input" .toml)-job$SLURM_JOB_ID

# Every rank sees all of its node's GPUs, and takes one by its place on the node.
srun --kill-on-bad-exit=0 --wait=15 \
  python -m "hpcgal.$method" "$input" --device gpu --output "$folder" --resume "${@:3}"
