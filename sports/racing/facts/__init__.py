"""Measures what a driver does in each corner (`reader`), and describes each fact for
advice (`quantities`).
"""
