"""Model files: what steps save, how it is written, and how older versions are brought up to date."""
