"""Playing the dates, and saving the view as a figure or a film."""
