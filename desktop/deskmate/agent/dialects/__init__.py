"""Dialects: strategies for getting a model to complete a turn."""
