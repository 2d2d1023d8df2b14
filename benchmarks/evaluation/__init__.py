"""Rebuilds the docs' tables: python -m benchmarks.evaluation --help"""
