"""Immutable descriptions of networks and of general systems."""
