"""Maps in, harmonics out."""
