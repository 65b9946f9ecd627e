#!/usr/bin/env bash
# Two nodes of four GPUs: sbatch training/slurm.sbatch DATASET MODEL_DIR
# Both folders must be shared by the nodes. A job that is requeued resumes from its last checkpoint.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 4 \
  --rdzv-id "$SLURM_JOB_ID" --rdzv-backend c10d --rdzv-endpoint "$first_node:29500" \
  -m -- msumlp train "$1" -o "$2" --minutes 700 --resume
