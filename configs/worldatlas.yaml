# The published WorldAtlas rules, for comparing with published numbers.
# docs/metrics.md says why `default` differs.
extends: default
settings:
  dialect: worldatlas
  ignore_overlays: false
  refuse_wrong_tracks: false
  refuse_short_videos: false
  estimate_intrinsics: false
  translation_floor: 0.0
  accept_slow_returns: false
  accept_jump_cuts: true
  max_depth_ratio: null
  closure_model: by_baseline
  closure_unmatched: skip
  closure_reference_width: null
  closure_quick_side: null
  closure_max_rotation_degrees: 0.0
  closure_max_translation_ratio: 0.0
  texture_model: vgg19
  half_life_confirmed: false
  keystroke_rules: published
