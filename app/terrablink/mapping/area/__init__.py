"""A map's areas: counted in `totals` and `preview`, traced as `patches`, and estimated from a reference sample."""
