"""A command from its poll to its result: the poller, the journal, the lanes and the outbox."""
