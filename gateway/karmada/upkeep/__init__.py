"""What `reconcile` does for the objects of enrolled members: audits, repairs and owners' Events."""
