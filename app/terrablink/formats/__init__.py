"""File formats that other programs read, and replacing such a file safely. Nothing here knows of a project."""
