"""Fourier transforms, spectra and sound files."""
