#!/bin/bash
# One run on CPU nodes:  sbatch jobs/cpu.slurm m2m bar.toml [--set KEY=VALUE]...
# If it meets the time limit, submit it again with:  --output runs/FOLDER
#SBATCH --job-name=hpcgal
#SBATCH --ntasks=64
#SBATCH --time=00:30:00
#SBATCH --signal=USR1@120
set -euo pipefail

# The environment comes from the shell that submits. Or set it up here:
# module load ...; source ~/hpcgal-env/bin/activate

method=${1:?give a method and an input file, as in: m2m bar.toml}
input=${2:?give an input file}
folder=runs/$(basename "$input" .toml)-job$SLURM_JOB_ID

# With --resume, a job that Slurm starts again after a node fails goes on from its checkpoint.
srun --kill-on-bad-exit=0 --wait=15 \
  python -m "hpcgal.$method" "$input" --output "$folder" --resume "${@:3}"
