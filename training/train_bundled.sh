#!/usr/bin/env bash
# Trains the bundled models whose data is there: train_bundled.sh DATA OUTPUT [options of msumlp train]
# Each learns from train/ and is scored on val/. Run it again to go on after an interruption.
set -euo pipefail
data=$1 output=$2
shift 2
for pair in heart-mri:acdc breast-ultrasound:busi hippocampus-mri:hippocampus; do
  name=${pair%:*} dataset=$data/${pair#*:}
  if [[ -d $dataset && (! -f $output/$name/model.json || -d $output/$name/.training) ]]; then
    "${PYTHON:-python3}" -m msumlp train "$dataset" -o "$output/$name" --recipe "$name" --resume "$@"
  fi
done
