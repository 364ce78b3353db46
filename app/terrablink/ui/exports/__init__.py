"""Writing exports, reports, pictures and animations."""
