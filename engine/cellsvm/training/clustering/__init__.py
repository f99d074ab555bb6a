"""Support vector clustering (Ben-Hur, Horn, Siegelmann and Vapnik, JMLR 2001)."""
