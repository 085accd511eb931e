"""Like units that are watched together: monitors that share settings and taught faults."""
