# The default network for mono events, where it differs from its class's defaults. Stored models
# rely on those, so they never change.
GNNTrainer:
  network_options: {message_width: 16}
