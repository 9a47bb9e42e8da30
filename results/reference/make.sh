#!/usr/bin/env bash
# The commands behind the scores in this folder. docs/results.md describes the data and the outcome.
#
#     results/reference/make.sh KITTI_RAW KITTI_SEMANTICS WORK_FOLDER
#
# WORK_FOLDER/results is then the whole store, and WORK_FOLDER/reference the part that is kept here.
set -euo pipefail
export BENCH_RESULTS=$3/results OMP_NUM_THREADS=1

bench data add kitti-mini "$1"
bench data add kitti-mini-semantics "$2"

depth=(--task depth --preset small --source demo --target kitti-mini)
labels=(--task segmentation --preset small --source demo --target kitti-mini --test kitti-mini-semantics)
bench compare source-only grl cyclegan gasda gasda-dacl --seeds 3 "${depth[@]}"
bench compare source-only grl cyclegan dacl --seeds 3 "${labels[@]}"
bench compare t2net monodepth atapour dacl "${depth[@]}"
bench compare source-only-frozen self-train --precision bfloat16 "${depth[@]}"
bench compare source-only-frozen self-train --precision bfloat16 "${labels[@]}"

[ -d "$3/data" ] || python "$(dirname "$0")/folders.py" "$1" "$3/data"
bench translate physical-fog "$3/data/fog/images" "$3/data/fog/foggy" --visibility 60 --set depth=self-train --skip-existing
bench data add kitti-mini-fog "$3/data/fog"

judged=(--task translation --preset small --estimator self-train)
fog=(--source kitti-mini-fog --target kitti-mini-fog "${judged[@]}")
real=(--source demo:vkitti --target kitti-mini "${judged[@]}")
bench compare dabgan depth-affine --set depth=self-train "${fog[@]}"
bench compare dabgan depth-affine --set depth=self-train "${real[@]}"
for method in dcgan cogan pix2pix cyclegan cut dabgan:no-depth; do bench train "$method" "${fog[@]}"; done
for method in cyclegan cut; do bench train "$method" "${real[@]}"; done

mkdir -p "$3/reference"
cd "$BENCH_RESULTS"
cp --parents entries/*.json stages/*/{config,run}.json scores/*/*/{summary.json,per_image.csv} ../reference
