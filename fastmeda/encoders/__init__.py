"""Descriptor sets to fixed-length signatures."""
