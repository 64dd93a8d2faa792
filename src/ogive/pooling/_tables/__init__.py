"""Long tables, from frames and files, with each column of labels held as codes."""
