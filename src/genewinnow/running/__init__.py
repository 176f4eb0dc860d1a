"""Where work runs, on threads or on a cluster, and how it shows its progress."""
