# The built-in tables; docs/tables.md describes the format. The papers' figures are in reported.yaml.

tables:
  kitti-depth:
    title: Monocular depth
    benchmark: kitti-depth
    rank_by: [abs_rel]
    columns: &depth
      abs_rel: {label: Abs Rel, better: lower}
      sq_rel: {label: Sq Rel, better: lower}
      rmse: {label: RMSE, better: lower}
      rmse_log: {label: RMSE log, better: lower}
      d1: {label: d1, latex: '$\delta<$ $1.25$', better: higher}
      d2: {label: d2, latex: '$\delta<$ $1.25^2$', better: higher}
      d3: {label: d3, latex: '$\delta<$ $1.25^3$', better: higher}

  kitti-stereo:
    title: Monocular depth, stereo benchmark
    benchmark: kitti-stereo
    rank_by: [abs_rel]
    columns: *depth

  depth:
    title: Monocular depth, by test set
    benchmark: depth
    also: [kitti-depth, kitti-stereo]
    rank_by: [abs_rel]
    columns: *depth

  kitti-seg:
    title: Semantic segmentation, IoU in percent
    benchmark: kitti-seg
    rank_by: [miou, miou_pooled]
    columns:
      iou_car: {label: Car, <<: &iou {better: higher, digits: 1}}
      iou_building: {label: Building, latex: Bldg, <<: *iou}
      iou_guard_rail: {label: Guard rail, latex: Rail, <<: *iou}
      iou_pole: {label: Pole, <<: *iou}
      iou_road: {label: Road, <<: *iou}
      iou_sky: {label: Sky, <<: *iou}
      iou_terrain: {label: Terrain, latex: Terr., <<: *iou}
      iou_traffic_light: {label: Traffic light, latex: Light, <<: *iou}
      iou_traffic_sign: {label: Traffic sign, latex: Sign, <<: *iou}
      iou_truck: {label: Truck, <<: *iou}
      iou_van: {label: Van, <<: *iou}
      iou_vegetation: {label: Veg., <<: *iou}
      miou: {label: mIoU, <<: *iou}
      miou_pooled: {label: Pooled mIoU, optional: true, <<: *iou}

  segmentation:
    title: Semantic segmentation by test set, IoU in percent
    benchmark: segmentation
    also: [foggy-driving, kitti-seg]
    rank_by: [miou]
    columns:
      iou_*: {label: IoU, <<: *iou}
      miou: {label: mIoU, <<: *iou}

  translation: &translation
    title: Image translation
    benchmark: translation
    # Likeness to the input is not among these, because doing nothing wins it.
    rank_by: [fid, fd_dinov2, psnr_pair, kid]
    worst_by: [structure]  # without twins, lost structure marks a failed translation; distance from the input does not
    columns:
      psnr_input: {label: PSNR input, better: higher, digits: 2}
      ssim_input: {label: SSIM input, better: higher}
      psnr_pair: {label: PSNR pair, better: higher, digits: 2, basis: pairs}
      ssim_pair: {label: SSIM pair, better: higher, basis: pairs}
      fid: {label: FID, better: lower, digits: 1, basis: inception}
      kid: {label: KID, better: lower, digits: 4, basis: inception}
      fd_dinov2: {label: FD DINOv2, better: lower, digits: 1, basis: dinov2}
      depth_agreement: {label: Depth agreement, better: higher, basis: estimator}
      structure: {label: Structure distance, better: lower}

  ablation:
    <<: *translation
    title: Ablation of DAB-GAN
    ablations: dabgan

  hyperparameters:
    <<: *translation
    title: Hyperparameters of DAB-GAN
    sweep: hyperparameters

  efficiency:
    title: Efficiency
    rank_by: [train_seconds]
    columns:
      parameters: {label: Parameters, better: lower, digits: 0}
      train_seconds: {label: Training (s), better: lower, digits: 1}
      images_per_second: {label: Images/s, better: higher, digits: 1}
      peak_memory_mb: {label: Peak memory (MB), better: lower, digits: 0}
