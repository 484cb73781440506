"""Writes results as files, whole or not at all."""
