"""Cross-validation: candidates are proposed, solved on cells, judged on held-out scores and chosen."""
