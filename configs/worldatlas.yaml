# The published WorldAtlas rules, for comparing with published numbers.
# docs/metrics.md says why `default` differs.
extends: default
settings:
  translation_floor: 0.0
  max_depth_ratio: null
  closure_model: by_baseline
  closure_unmatched: skip
  closure_reference_width: null
  texture_model: vgg19
