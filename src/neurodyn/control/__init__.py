"""Drive-response synchronization, and the design of its gains."""
