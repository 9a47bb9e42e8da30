# Clear KITTI to DAWN's real fog. make.sh registers the data, and docs/results.md describes the outcome.

# The depth that guides translators, makes the optical model's fog and judges depth agreement.
methods: [self-train]
task: depth
source: demo
target: kitti-202
preset: small
precision: bfloat16
controls: false
---
methods: [depth-affine]
seeds: 5
task: translation
source: kitti-202
target: dawn-fog
preset: small
estimator: self-train
settings: {depth: self-train}
controls: false
---
methods: [dcgan, cogan, pix2pix, cyclegan, cut]
task: translation
source: kitti-202
target: dawn-fog
preset: small
estimator: self-train
settings: {depth: self-train}
---
methods: [dabgan, "dabgan:no-attention"]
seeds: 3
task: translation
source: kitti-202
target: dawn-fog
preset: small
estimator: self-train
settings: {depth: self-train}
controls: false
---
methods: ["dabgan:no-depth", "dabgan:no-both"]
seeds: 3
task: translation
source: kitti-202
target: dawn-fog
preset: small
estimator: self-train
controls: false
---
# At the preset's own width and batch its estimate is over an hour.
methods: [stylegan2]
task: translation
source: kitti-202
target: dawn-fog
preset: small
estimator: self-train
precision: bfloat16
settings: {width: 16, batch: 4, micro_batch: 4}
controls: false
