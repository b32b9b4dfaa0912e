"""Fits every weight of the filter: `python -m fitting DATA`."""
