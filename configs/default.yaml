# Every setting, at its default. docs/config.md says what each does.
settings:
  # Reading files
  fps: null
  fov: null
  pose_convention: null
  trajectory_time: null
  dialect: null
  laps: null
  command_convention: null
  crop: null
  context_frames: 0
  estimate_intrinsics: true
  estimators: []
  dino_weights: null
  texture_weights: null
  lpips_weights: null

  # Guards against input that would give a wrong score
  ignore_overlays: true
  refuse_wrong_tracks: true
  refuse_short_videos: true

  # Revisits and the gate
  rotation_weight: 1.0
  translation_floor: 0.25
  min_gap_seconds: 1.0
  max_pair_distance: 0.15
  min_excursion_factor: 3.0
  min_departure_factor: 3.0
  max_scored_pairs: 24
  accept_slow_returns: true
  accept_jump_cuts: false

  # Clouds
  max_frames_per_segment: 8
  max_points_per_frame: 4096
  max_depth_ratio: 20.0
  voxel_size: 0.0
  alignment: trimmed_icp
  centroid_align: false
  icp_trim_fraction: 0.8
  icp_max_iterations: 20
  icp_tolerance: 1.0e-5
  icp_max_translation_ratio: 0.1
  icp_max_rotation_degrees: 10.0
  distance_threshold: null
  distance_threshold_ratio: 0.02

  # Geometric closure
  closure_model: best
  closure_unmatched: zero
  closure_reference_width: 1280
  closure_quick_side: 512
  closure_max_rotation_degrees: 5.0
  closure_max_translation_ratio: 0.1
  min_sift_matches: 12
  epipolar_tau_pixels: 4.0
  reprojection_tau_pixels: 8.0

  # Rendering recovery
  lightness_tau: 6.0
  chroma_tau: 8.0
  texture_model: null
  texture_size: 512
  gram_tau: 0.002

  # Half-life
  half_life_min_points: 5
  half_life_min_r_squared: 0.3
  half_life_reference_seconds: 60.0
  half_life_confirmed: true

  # Revisit consistency
  protocol_frames: 12
  closure_weights: [0.55, 0.25, 0.2] # DINOv2, SSIM, MSE
  mse_tau: 0.08
  progress_lower: 0.03
  progress_upper: 0.18
  progress_gate_weight: 0.35

  # Aligned fidelity and covisible F1
  min_comparable_share: 0.1
  aligned_max_rotation_degrees: 10.0
  aligned_max_translation_ratio: 0.1
  covisible_tolerance: 0.05

  # Keystrokes
  keystroke_rules: fitted
  keystroke_moving_speed: 0.06
  keystroke_axis_speed: 0.03
  keystroke_looking_degrees: 6.0

  # The reference suite
  sampled_frames: 64
  compare_size: null

# A metric that is not named here keeps its own rule.
normalization: {}
