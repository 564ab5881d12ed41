# The default network, widened and deepened for a GPU and a million events or more.
GNNTrainer:
  architecture: showernet
  network_options:
    pixel_width: 128
    message_width: 64
    pixel_layers: 8
    image_width: 256
    image_layers: 4
TrainingSettings:
  batch_size: 1024
  learning_rate: 0.003
  max_epochs: 40
  validation_share: 0.02
  test_share: 0.02
