"""The subcommands. Each module has `run(arguments)`, which returns the exit code."""
