"""Tools provided by MCP servers."""
