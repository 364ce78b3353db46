"""The start page, and the hints that lead a new user through a first review."""
