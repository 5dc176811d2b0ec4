"""Isolation of runs on Linux: bubblewrap, Landlock and overlay mounts."""
