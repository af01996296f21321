"""The methods of Schmittfull et al. (arXiv:1308.0286), for any data set."""
