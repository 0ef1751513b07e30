"""The gateway under lasting load and faults, against real API servers."""
