"""Courses: surveying the layout that contexts share, and cutting their uploads by a new one."""
