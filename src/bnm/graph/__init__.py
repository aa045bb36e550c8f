"""Feature space, neighbour search, weights and diffusion. Knows no labels."""
