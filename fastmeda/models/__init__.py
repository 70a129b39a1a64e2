"""Whole models, from images or descriptor sets to scores."""
