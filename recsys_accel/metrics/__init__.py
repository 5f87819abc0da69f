"""Measuring what a server answers against a test part."""
