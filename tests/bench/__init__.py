"""The benchmark behind `make bench`. README.md describes its method."""
