"""`LinearOperator` and its kin: batches of matrices whose structure saves work."""
