"""What every model stands on: settings, the loop of epochs, checkpoints and the model file."""
