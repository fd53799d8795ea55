"""Writing a result in any format, and telling the user how the work goes."""
