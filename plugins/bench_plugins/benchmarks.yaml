# Test sets and the ways to score on them; the first protocol is the default. docs/protocols.md explains each option.

# In the order of their values. A class without a colour has the one that another set gives it.
classes:
  cityscapes:
    road: "#804080"
    sidewalk: "#f423e8"
    building: "#464646"
    wall: "#66669c"
    fence: "#be9999"
    pole: "#999999"
    traffic_light: "#faaa1e"
    traffic_sign: "#dcdc00"
    vegetation: "#6b8e23"
    terrain: "#98fb98"
    sky: "#4682b4"
    person: "#dc143c"
    rider: "#ff0000"
    car: "#00008e"
    truck: "#000046"
    bus: "#003c64"
    train: "#005064"
    motorcycle: "#0000e6"
    bicycle: "#770b20"
  synthia: {road, sidewalk, building, wall, fence, pole, traffic_light, traffic_sign, vegetation, sky, person, rider, car, bus,
    motorcycle, bicycle}
  kitti: {car, building, guard_rail: "#b4a5b4", pole, road, sky, terrain, traffic_light, traffic_sign, truck, van: "#003c64",
    vegetation}

benchmarks:
  kitti-depth:
    task: depth
    data: kitti
    takes: published
    caps: [80, 50]
    protocols:
      default: &depth
        description: Depth from the camera plane, Garg's crop, no scaling
        scorer: bench.metrics.depth:Depth
        reads: [depth]
        options: &eigen {crop: garg, minimum: 0.001, beyond_cap: drop, resize: depth, scale: none}

      # As each code base scores.
      dacl: {<<: *depth, description: "DACL's code, which is the default"}
      gasda: {<<: *depth, description: "GASDA's code since February 2020, which is the default"}
      gasda-2019:
        <<: *depth
        description: GASDA's code before February 2020, whose ground truth is 1 m too small
        options: {<<: *eigen, truth_offset: -1.0}
      monodepth:
        <<: *depth
        description: Monodepth's code; depth along the LiDAR's x axis, inverse depth resized
        reads: [depth_velodyne]
        options: {<<: *eigen, resize: inverse}
      monodepth2:
        <<: *depth
        description: Monodepth2's code for models without a scale; monodepth with median scaling
        reads: [depth_velodyne]
        diagnostic: true
        options: {<<: *eigen, resize: inverse, scale: median}
      t2net:
        <<: *depth
        description: T2Net's code; the LiDAR's x axis, from 1 m, predictions in 8 bits over 80 m
        reads: [depth_velodyne]
        options: {<<: *eigen, minimum: 1.0, eight_bit_range: 80.0}

      # The default with one thing changed.
      eigen-crop: {<<: *depth, description: "Eigen's crop", options: {<<: *eigen, crop: eigen}}
      no-crop: {<<: *depth, description: The whole image, options: {<<: *eigen, crop: none}}
      velodyne-x: {<<: *depth, description: "Depth along the LiDAR's x axis", reads: [depth_velodyne]}
      minimum-1m: {<<: *depth, description: Depths from 1 m, options: {<<: *eigen, minimum: 1.0}}
      resize-inverse: {<<: *depth, description: Inverse depth is resized, options: {<<: *eigen, resize: inverse}}
      median-scaled:
        <<: *depth
        description: Each prediction is scaled to the median of its ground truth
        diagnostic: true
        options: {<<: *eigen, scale: median}

      improved:
        <<: *depth
        description: KITTI's annotated depth maps, on the frames that have one, with no crop
        reads: [depth_improved]
        partial: true
        options: {<<: *eigen, crop: none}

  kitti-stereo:
    task: depth
    data: kitti-stereo
    takes: published
    caps: [80]
    protocols:
      default:
        <<: *depth
        description: Monodepth's mask; no crop, and ground truth beyond the cap stays
        options: &stereo {<<: *eigen, crop: none, beyond_cap: keep}
      monodepth:
        <<: *depth
        description: Monodepth's code; the default with inverse depth resized
        options: {<<: *stereo, resize: inverse}
      dacl: {<<: *depth, description: "DACL's code; Garg's crop, and ground truth beyond the cap is dropped"}

  depth:
    task: depth
    takes: any
    caps: [80, 50]
    protocols:
      default:
        <<: *depth
        description: The whole image, no scaling
        options: {<<: *eigen, crop: none}
      median-scaled:
        <<: *depth
        description: Each prediction is scaled to the median of its ground truth
        diagnostic: true
        options: {<<: *eigen, crop: none, scale: median}

  kitti-seg:
    task: segmentation
    data: kitti-semantics
    takes: published
    classes: kitti
    protocols:
      default:
        description: One confusion matrix at the labels' size; other classes are ignored
        scorer: bench.metrics.segmentation:Segmentation
        reads: [label]
        options: {size: null, unscored: ignore, average: dataset}
      dacl:
        description: DACL's code; per-image IoUs at 192x640, with other classes as false positives
        scorer: bench.metrics.segmentation:Segmentation
        reads: [label]
        options: {size: [192, 640], unscored: count, average: image}

  segmentation:
    task: segmentation
    data: cityscapes
    takes: any
    protocols: &cityscapes
      default: &iou
        description: As Cityscapes' scripts; one confusion matrix at the labels' size
        scorer: bench.metrics.segmentation:Segmentation
        reads: [label]
        options: &confusion {size: null, unscored: ignore, average: dataset, absent: zero}
      synthia-13:
        <<: *iou
        description: The mean over the 13 classes that papers on SYNTHIA also report
        options: {<<: *confusion, without: [wall, fence, pole, terrain, truck, train]}

  foggy-driving:
    task: segmentation
    data: foggy-driving
    takes: published
    protocols: *cityscapes

  translation:
    task: translation
    data: clear
    protocols:
      default:
        description: 8-bit RGB at the output's size, against the input, its true pair and held-out target images
        scorer: bench.metrics.translation:Translation
        version: 2
        reads: [image]
        weights: {inception: "bench.metrics.weights:inception", dinov2: "bench.metrics.weights:dinov2"}
