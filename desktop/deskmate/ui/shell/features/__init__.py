"""Connect the editor, the explorer and the Git page to a project window."""
