# A training of `--architecture edgeconv` or `tagconv` for fewer events than the paper's millions:
# turned and mirrored views, redrawn noise, and energy and direction as further targets.
GNNTrainer:
  tasks: [particle_type, energy, direction]
AugmentationSettings:
  mirror: true
  share: 0.4
  max_noise_factor: 2.0
  gain_spread: 0.03
TrainingSettings:
  batch_size: 192
  optimizer: muon
  learning_rate: 0.003
  weight_decay: 0.1
  schedule: anneal
  max_epochs: 40
  validation_share: 0.05
  test_share: 0.05
