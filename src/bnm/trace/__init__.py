"""Links between issues and commits: the pairs, their features, and the loop that learns from them."""
