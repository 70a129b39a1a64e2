"""What every stage needs: settings, threads, checks, limits and the model file."""
