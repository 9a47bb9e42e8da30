# The built-in tables; docs/tables.md describes the format. The papers' figures are in reported.yaml.

tables:
  kitti-depth:
    title: Monocular depth
    benchmark: kitti-depth
    rank_by: [abs_rel]
    other_columns: true
    columns: &depth
      abs_rel: {label: Abs Rel, better: lower, description: "The mean error as a share of the true depth, so 0.1 is 10%."}
      sq_rel: {label: Sq Rel, better: lower, description: "The mean squared error over the true depth, in metres."}
      rmse: {label: RMSE, better: lower, description: "The root mean squared error, in metres."}
      rmse_log: {label: RMSE log, better: lower, description: The root mean squared error of the depth's logarithm.}
      d1: {label: d1, latex: '$\delta<$ $1.25$', better: higher, description: The share of points within a factor of 1.25 of the truth.}
      d2: {label: d2, latex: '$\delta<$ $1.25^2$', better: higher, description: The share within a factor of 1.25².}
      d3: {label: d3, latex: '$\delta<$ $1.25^3$', better: higher, description: The share within a factor of 1.25³.}

  kitti-stereo:
    title: Monocular depth, stereo benchmark
    benchmark: kitti-stereo
    rank_by: [abs_rel]
    other_columns: true
    columns: *depth

  depth:
    title: Monocular depth, by test set
    benchmark: depth
    also: [kitti-depth, kitti-stereo]
    rank_by: [abs_rel]
    other_columns: true
    columns: *depth

  kitti-seg:
    title: Semantic segmentation, IoU in percent
    benchmark: kitti-seg
    rank_by: [miou, miou_pooled]
    other_columns: true
    columns:
      iou_car:
        label: Car
        <<: &iou
          better: higher
          digits: 1
          description: "Intersection over union: the pixels that are both predicted and labelled as the class, in percent of those that are either."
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
      miou: &miou {label: mIoU, description: The mean of the classes' IoU., <<: *iou}
      miou_pooled: {label: Pooled mIoU, optional: true, description: The mean IoU over pairs of image and class., <<: *iou}

  segmentation:
    title: Semantic segmentation by test set, IoU in percent
    benchmark: segmentation
    also: [foggy-driving, kitti-seg]
    rank_by: [miou]
    other_columns: true
    columns:
      iou_*: {label: IoU, <<: *iou}
      miou: *miou

  translation: &translation
    title: Image translation
    benchmark: translation
    # docs/protocols.md has the tests that chose the first. The others rank scores that lack it.
    # Likeness to the input is not among these, because doing nothing wins it.
    rank_by: [appearance, fid, fd_dinov2, psnr_pair, kid]
    worst_by: [structure]  # without twins, lost structure marks a failed translation; distance from the input does not
    other_columns: true
    columns:
      appearance: {label: Appearance distance, latex: Appear., better: lower, digits: 2, basis: appearance, description: "How far the outputs' colour, haze and contrast are from the target images': about 0 for two sets of real fog, and 5 to 7 from clear photos to fog."}
      psnr_input: {label: PSNR input, better: higher, digits: 2, description: "Likeness to the input, pixel by pixel, in dB. Changing nothing wins it."}
      ssim_input: {label: SSIM input, better: higher, description: "Structural likeness to the input, up to 1. Changing nothing wins it."}
      psnr_pair: {label: PSNR pair, better: higher, digits: 2, basis: pairs, description: "Likeness to the same scene in the target domain, pixel by pixel, in dB."}
      ssim_pair: {label: SSIM pair, better: higher, basis: pairs, description: "Structural likeness to the same scene in the target domain, up to 1."}
      fid: {label: FID, better: lower, digits: 1, basis: inception, description: The Fréchet distance between the Inception features of outputs and of target images.}
      kid: {label: KID, better: lower, digits: 4, basis: inception, description: "A kernel distance between Inception features, which few images do not bias."}
      fd_dinov2: {label: FD DINOv2, better: lower, digits: 1, basis: dinov2, description: The Fréchet distance between the DINOv2 features of outputs and of target images.}
      kd_dinov2: {label: KD DINOv2, better: lower, digits: 1, basis: dinov2, description: "KID's kernel distance between DINOv2 features. Between different scenes it mostly measures content."}
      depth_agreement: {label: Depth agreement, better: higher, basis: estimator, description: "The rank correlation of the depth estimated before and after, from -1 to 1."}
      structure: {label: Structure distance, better: lower, description: "How far the input's edges turn in the output: 0 if none does, about 1 for noise."}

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
    other_columns: true
    columns:
      parameters: {label: Parameters, better: lower, digits: 0, description: Of the networks that predict.}
      train_seconds: {label: Training (s), better: lower, digits: 1, description: "Seconds over all stages, shared ones included."}
      images_per_second: {label: Images/s, better: higher, digits: 1, description: Predictions a second while scoring.}
      peak_memory_mb: {label: Peak memory (MB), better: lower, digits: 0, description: The most GPU memory that tensors took in training.}
