"""Answering requests with learned parameters. Nothing here knows of a particular model."""
