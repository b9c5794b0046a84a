"""Reads and writes recordings, and turns driver messages, live or recorded, into observations."""
