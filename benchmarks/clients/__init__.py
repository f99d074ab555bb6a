"""The SDK against raw HTTP, and the start and memory of the command."""
