"""One module for each kind of page: from a URL to what its template shows."""
