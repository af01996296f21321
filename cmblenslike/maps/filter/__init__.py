"""The optimal inverse-variance filter of masked maps with uneven noise."""
