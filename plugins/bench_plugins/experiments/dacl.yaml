# Tables I to III of Shim and Kim, arXiv 2103.05902. It needs vkitti, kitti, kitti-stereo and kitti-semantics registered.
task: depth
all: true
source: vkitti
target: kitti
preset: paper
seeds: 3
---
task: segmentation
source: vkitti
target: kitti
preset: paper
seeds: 3
