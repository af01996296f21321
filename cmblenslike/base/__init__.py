"""What every part needs: errors, limits, files, settings, progress and matrix inversion."""
