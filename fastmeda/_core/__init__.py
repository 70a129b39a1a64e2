"""What every stage needs: settings, threads, checks and limits."""
