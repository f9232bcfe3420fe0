"""Equilibria and their stability, basins of attraction, and Lyapunov exponents."""
