"""What is to be predicted: labels, groups, the shapes of scores, decisions and measures."""
