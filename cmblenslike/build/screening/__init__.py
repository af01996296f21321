"""The checks that a build's input is what its settings say."""
