"""The profiler: what it keeps, and the file that it writes."""
