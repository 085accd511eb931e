"""Resources in memory: commands, one writer for each, commits, snapshots and eviction."""
