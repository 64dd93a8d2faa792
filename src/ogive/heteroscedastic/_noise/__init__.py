"""Learn from the residuals which columns drive the noise, and how."""
