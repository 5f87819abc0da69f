"""What the models that predict ratings share."""
