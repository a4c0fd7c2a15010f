"""Readers that turn files and data frames into datasets and prediction inputs."""
