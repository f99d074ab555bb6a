"""What lasts: the store, and the data sets, models and names in it."""
