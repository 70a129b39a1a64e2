"""Files that users bring, and the feature store."""
