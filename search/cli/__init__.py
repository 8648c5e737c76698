"""The `cgray` command: a module for each subcommand, and the parsing of keys. Private."""
