"""Holds each tenant to its memory, its disk and its share of the CPU."""
