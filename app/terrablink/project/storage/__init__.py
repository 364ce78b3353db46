"""How a project is stored: its folder, its SQLite file, and the links to its imagery."""
