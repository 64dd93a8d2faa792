"""From a table to design matrices: the terms of the mean, and the columns of the noise."""
