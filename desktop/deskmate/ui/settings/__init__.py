"""Preferences and the dialogs for settings, models, assistants and MCP servers."""
