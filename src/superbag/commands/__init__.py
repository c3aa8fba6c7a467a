"""The subcommands of ``superbag``."""
