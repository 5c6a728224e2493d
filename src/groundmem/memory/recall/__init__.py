"""From a query to a choice: gates, the shortlist, and the score that reranks it."""
