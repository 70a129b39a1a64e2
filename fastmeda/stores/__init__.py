"""Feature stores: signatures on disk, with their files, labels and encoder."""
