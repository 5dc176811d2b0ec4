"""Project-wide literal and regular expression search, and replacement."""
