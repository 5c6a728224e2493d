#!/bin/sh
# Runs the study's episodes anew with the weights in weights/, and leaves the registered run as it is.
set -eu
cd "$(dirname "$0")"

rm -f rerun.trials.jsonl
cp study.toml rerun.toml
groundmem study run rerun.toml --workers 2
groundmem study report rerun.toml
