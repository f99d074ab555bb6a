"""Everything that turns encoded rows into scores."""
