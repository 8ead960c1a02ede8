"""Each workload yields the rows of the report that it measures."""
