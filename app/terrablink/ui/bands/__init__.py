"""How bands are shown: combinations, indexes, formulas and the stretch."""
