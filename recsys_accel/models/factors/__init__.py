"""What the models with a vector for each user and item share."""
