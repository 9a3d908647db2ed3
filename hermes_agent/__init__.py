"""The ClawManager agent for Hermes. Its interface is the `clawmanager-hermes` command."""
