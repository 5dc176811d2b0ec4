"""Features that attach to the file viewer: change bar, diagnostics, instructions and navigation."""
