"""One offline HTML page for each result."""
