"""Sorting the files of a delivery into dates. `intake` lists the steps, and `passes` groups the products it gives."""
