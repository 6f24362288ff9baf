"""Special functions, splines, quadrature rules, roots and batching. Nothing here knows any physics."""
