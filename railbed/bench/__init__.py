"""`railbed bench`: workloads, the load generator and its report."""
