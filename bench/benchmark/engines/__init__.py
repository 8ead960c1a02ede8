"""The systems that are timed, behind one interface."""
