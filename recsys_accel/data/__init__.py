"""Interaction logs: their ids, reading them, generating them and splitting them."""
