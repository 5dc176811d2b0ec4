"""The sessions of a window: which are open, their list, and notices about those in the background."""
