# Figures that others published, by table. None was measured here. docs/tables.md describes the format.

kitti-depth:
  - &eigen
    source: DACL paper (arXiv 2103.05902), Table I
    data: Virtual KITTI -> KITTI
    protocol: Eigen split
    cap: 80
    metrics: &depth [abs_rel, sq_rel, rmse, rmse_log, d1, d2, d3]
    note: The rows come from several papers, which do not all derive the ground truth in the same way.
    rows:
      - method: AdaDepth
        supervision: source labels, target images
        values: [0.214, 1.932, 7.157, 0.295, 0.665, 0.882, 0.950]
        note: &no-code >-
          Perhaps median-scaled, like DESC's row. AdaDepth has no code that would tell, so the measured row, which is
          a reconstruction, is scored both ways.
      - method: AdaDepth
        supervision: source labels, target images, some target labels
        values: [0.167, 1.257, 5.578, 0.237, 0.771, 0.922, 0.971]
      - method: T2Net
        supervision: source labels, target images
        values: [0.173, 1.396, 6.041, 0.251, 0.757, 0.916, 0.966]
      - method: DESC
        supervision: source labels, target images, semantics
        values: [0.156, 1.067, 5.628, 0.237, 0.787, 0.924, 0.970]
        note: &median-scaled >-
          Almost certainly median-scaled: by default DESC's test script scales each prediction by the ratio of the
          true and the predicted median, and its README turns that off only for its stereo model. GASDA and GASDA+DACL
          are scored without scaling, so these rows do not compare. The measured row is scored both ways.
      - method: GASDA
        supervision: source labels, target stereo
        values: [0.149, 1.003, 4.995, 0.227, 0.824, 0.941, 0.973]
        settings: as quoted
        note: &too-near >-
          Scored while GASDA's code put all ground truth 1 m too near. GASDA+DACL was scored after that was fixed, so
          the two rows do not compare: at 80 m, GASDA's Abs Rel is 0.120 with the fix and not 0.149, which shrinks
          DACL's gain from 21% to under 2%, between single runs.
      - method: GASDA
        settings: corrected
        supervision: source labels, target stereo
        values: [0.1201, 1.0223, 5.162, 0.215, 0.848, 0.944, 0.974]
        note: >-
          Not in the paper: GASDA's released weights under the fixed scoring, run by a user and confirmed by GASDA's
          author (github.com/sshan-zhao/GASDA/issues/16).
      - method: GASDA+DACL
        supervision: source labels, target stereo
        values: [0.118, 0.996, 5.116, 0.214, 0.852, 0.944, 0.974]
  - <<: *eigen
    cap: 50
    rows:
      - method: AdaDepth
        supervision: source labels, target images
        values: [0.203, 1.734, 6.251, 0.284, 0.687, 0.899, 0.958]
        note: *no-code
      - method: AdaDepth
        supervision: source labels, target images, some target labels
        values: [0.162, 1.041, 4.344, 0.225, 0.784, 0.930, 0.974]
      - method: T2Net
        supervision: source labels, target images
        values: [0.168, 1.199, 4.674, 0.243, 0.772, 0.912, 0.966]
      - method: DESC
        supervision: source labels, target images, semantics
        values: [0.149, 0.819, 4.172, 0.221, 0.805, 0.934, 0.975]
        note: *median-scaled
      - method: GASDA
        supervision: source labels, target stereo
        values: [0.143, 0.756, 3.846, 0.217, 0.836, 0.946, 0.976]
        settings: as quoted
        note: *too-near
      - method: GASDA+DACL
        supervision: source labels, target stereo
        values: [0.112, 0.724, 3.863, 0.202, 0.864, 0.950, 0.976]

kitti-stereo:
  - source: DACL paper (arXiv 2103.05902), Table II
    data: KITTI stereo 2015
    protocol: 200 training frames
    cap: 80
    metrics: *depth
    note: >-
      The rows may not share a protocol. Monodepth scores whole images and keeps ground truth beyond 80 m, while DACL's
      only depth script crops the images and drops it.
    rows:
      - method: Monodepth
        settings: trained on KITTI only
        supervision: target stereo
        values: [0.124, 1.388, 6.125, 0.217, 0.841, 0.936, 0.975]
      - method: Monodepth
        settings: trained on KITTI and Cityscapes
        supervision: target stereo
        values: [0.104, 1.070, 5.417, 0.188, 0.875, 0.956, 0.983]
      - method: Atapour et al.
        settings: GTA as the source
        supervision: source labels, target images
        values: [0.101, 1.048, 5.308, 0.184, 0.903, 0.988, 0.992]
      - method: GASDA
        supervision: source labels, target stereo
        values: [0.106, 0.987, 5.215, 0.176, 0.885, 0.963, 0.986]
      - method: GASDA+DACL
        supervision: source labels, target stereo
        values: [0.090, 0.976, 4.823, 0.163, 0.913, 0.968, 0.985]

kitti-seg:
  - source: DACL paper (arXiv 2103.05902), Table III
    data: Virtual KITTI -> KITTI semantics
    protocol: pooled mIoU
    metrics:
      [iou_car, iou_building, iou_guard_rail, iou_pole, iou_road, iou_sky, iou_terrain, iou_traffic_light,
       iou_traffic_sign, iou_truck, iou_van, iou_vegetation, miou]
    note: >-
      The printed mIoU is not the mean of the 12 classes. DACL's script averages over pairs of image and class and skips
      the empty ones, which rewards never predicting a rare class. The class means are 24.3 (Source only), 25.0 (GRL),
      24.3 (CycleGAN) and 26.0 (DACL), so DACL leads Source only by 1.7 points and not 4.9.
    rows:
      - method: Source only
        supervision: source labels
        values: [46.5, 18.2, 1.7, 0.0, 73.7, 68.9, 17.7, 0.0, 0.0, 2.0, 0.2, 63.1, 26.0]
      - method: GRL
        supervision: source labels, target images
        values: [47.1, 18.2, 1.7, 0.0, 75.4, 70.5, 17.7, 0.0, 5.5, 1.6, 0.0, 61.8, 28.2]
      - method: CycleGAN
        supervision: source labels, target images
        values: [49.1, 16.5, 0.0, 0.0, 75.9, 66.6, 19.7, 0.0, 0.0, 1.8, 0.0, 62.2, 26.1]
      - method: DACL
        supervision: source labels, target images
        values: [51.8, 18.3, 0.0, 0.0, 77.1, 71.0, 28.0, 0.0, 0.0, 2.3, 0.0, 63.4, 30.9]

translation:
  - source: DAB-GAN paper (Frontiers, 2025), section 4.3.2
    data: private dashcam images -> Foggy Cityscapes
    protocol: reference image not stated
    metrics: [ssim_input]
    digits: 2
    rows:
      - method: DAB-GAN
        supervision: unpaired
        values: [0.80]
        note: >-
          The only score in the paper's text, presumably against the input, where changing nothing scores 1. The data is
          private, so it cannot be reproduced.
