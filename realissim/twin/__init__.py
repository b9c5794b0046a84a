"""The one loop: predict, compare, correct."""
