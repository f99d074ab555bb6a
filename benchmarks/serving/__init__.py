"""Serving over HTTP, against MLServer."""
