"""Poses, camera models and convention conversions."""
