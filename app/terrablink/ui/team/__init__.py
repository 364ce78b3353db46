"""Working with others: history, merging and disagreements."""
