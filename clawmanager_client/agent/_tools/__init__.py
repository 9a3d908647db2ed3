"""What an operator's subcommands do, for any runtime. The running agent loads none of it."""
