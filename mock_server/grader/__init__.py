"""Grades any agent as a black box, by what happens on the wire and on disk."""
