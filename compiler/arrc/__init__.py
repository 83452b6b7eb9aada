"""The compiler behind arrkernel. It is private: programs should import `arrkernel` only."""
