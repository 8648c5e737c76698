"""Tunes a user's project through the driver, and chooses what `cgray-cc` ships. Private."""
