#!/usr/bin/env bash
# The commands behind the scores in this folder. docs/results.md describes the data and the outcome.
#
#     results/reference/make.sh KITTI_106 KITTI_SEMANTICS KITTI_202 DAWN_FOG WORK_FOLDER
#
# The two KITTI raw roots have train.txt and train-202.txt as their lists. WORK_FOLDER/adaptation and WORK_FOLDER/fog
# are then whole stores, and WORK_FOLDER/reference is the part of both that is kept here.
set -euo pipefail
here=$(dirname "$0")
export BENCH_RESULTS=$5/adaptation OMP_NUM_THREADS=1

bench data add kitti-mini "$1"
bench data add kitti-mini-semantics "$2"

depth=(--task depth --preset small --source demo --target kitti-mini)
labels=(--task segmentation --preset small --source demo --target kitti-mini --test kitti-mini-semantics)
bench compare source-only grl cyclegan gasda gasda-dacl --seeds 3 "${depth[@]}"
bench compare source-only grl cyclegan dacl --seeds 3 "${labels[@]}"
bench compare t2net monodepth atapour dacl "${depth[@]}"
bench compare source-only-frozen self-train --precision bfloat16 "${depth[@]}"
bench compare source-only-frozen self-train --precision bfloat16 "${labels[@]}"

export BENCH_RESULTS=$5/fog
[ -d "$5/data" ] || python "$here/folders.py" "$1" "$4" "$5/data"
bench data add kitti-202 "$3"
bench data add dawn-fog "$5/data/dawn"
bench run "$here/fog.yaml"

mkdir -p "$5/reference"
for store in adaptation fog; do
    (cd "$5/$store" && cp --parents entries/*.json stages/*/{config,run}.json scores/*/*/{summary.json,per_image.csv} ../reference)
done
