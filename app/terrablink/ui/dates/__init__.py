"""A project's dates: correcting them, detecting, adding new ones and choosing the method."""
