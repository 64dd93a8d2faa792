"""A hubverse hub: its configuration, its files, and the submission that it takes."""
