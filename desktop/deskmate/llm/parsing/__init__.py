"""Escaping of prompts, and parsing and validation of replies."""
