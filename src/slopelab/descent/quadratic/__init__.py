"""The fast path for squared loss, which computes the iterates from sufficient statistics."""
