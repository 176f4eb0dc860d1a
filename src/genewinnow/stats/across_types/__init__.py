"""One contrast in several cell types of the same donors: the mean change, its unevenness, and lent evidence."""
