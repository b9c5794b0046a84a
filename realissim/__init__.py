"""A real-time digital twin for robot labs."""
