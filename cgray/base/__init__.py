"""Errors, files, child processes and downloads, for all the other folders to use. Private."""
