"""Tool definitions, the tool executor and the built-in tools."""
