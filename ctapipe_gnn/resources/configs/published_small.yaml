# `--architecture tagconv` for a CPU: a third as wide, with hardly any dropout, and otherwise
# trained much as in published_augmented.yaml.
GNNTrainer:
  tasks: [particle_type, energy, direction]
  network_options: {width: 48, dropout: 0.05}
AugmentationSettings:
  mirror: true
  share: 0.3
  max_noise_factor: 2.0
  gain_spread: 0.03
TrainingSettings:
  batch_size: 128
  optimizer: muon
  learning_rate: 0.004
  weight_decay: 0.1
  schedule: anneal
  max_epochs: 60
  validation_share: 0.05
  test_share: 0.05
