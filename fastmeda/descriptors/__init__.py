"""Images to sets of local descriptors, and maps of those sets."""
