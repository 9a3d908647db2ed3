"""The protocol over HTTP: operations, sessions, transports and the choice of proxy."""
