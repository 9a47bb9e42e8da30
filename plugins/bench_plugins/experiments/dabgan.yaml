# DAB-GAN's comparison and ablations, its sweep, and its test on KITTI. It needs clear, foggy and kitti registered.
task: translation
all: true
source: clear
target: foggy
preset: paper
settings: {depth: LiheYoung/depth-anything-large-hf}
---
table: hyperparameters
source: clear
target: foggy
preset: paper
settings: {depth: LiheYoung/depth-anything-large-hf}
---
methods: [dabgan]
controls: false
source: clear
target: foggy
test: kitti
preset: paper
settings: {depth: LiheYoung/depth-anything-large-hf}
