"""Git status, branch, ignore rules and commits."""
