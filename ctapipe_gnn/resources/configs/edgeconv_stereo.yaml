# The stereo EdgeConv network and its training, after Glombitza et al. (2023).
# `--architecture edgeconv` starts from these values; your own configuration overrides them.
GNNTrainer:
  architecture: edgeconv
  mono: false
  network_options: {width: 96, layers: 6, residual_blocks: 2}
TelescopeCuts:
  picture_threshold_pe: 7.0
  boundary_threshold_pe: 4.0
  min_size_pe: 60.0
GraphSettings:
  rings: 4
  k: 6
AugmentationSettings:
  share: 0.0
  gain_spread: 0.0
  mirror: false
TrainingSettings:
  batch_size: 96
  optimizer: amsgrad
  learning_rate: 0.001
  weight_decay: 0.0
  schedule: plateau
  plateau_factor: 0.3
  plateau_epochs: 5
  stop_epochs: 10
  max_epochs: 1000
  validation_share: 0.1
  test_share: 0.15
