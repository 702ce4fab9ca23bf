"""The orders in which trees grow, and the threads that grow them."""
