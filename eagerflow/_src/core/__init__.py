"""Values, the op record and graphs: what every other layer is written in."""
