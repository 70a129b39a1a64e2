"""One-vs-all support vector machines on signatures."""
