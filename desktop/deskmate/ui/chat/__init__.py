"""The chat panel: transcript, cards and composer."""
