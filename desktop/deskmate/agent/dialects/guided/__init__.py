"""The guided dialect: code does the work, and a small model answers one narrow question at a time."""
