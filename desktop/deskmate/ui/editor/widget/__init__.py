"""The one code widget, with its text buffer, commands, gutter and highlighting."""
