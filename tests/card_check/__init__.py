"""The check of a card, `sh tests/run VENDOR`, which docs/card-check.md describes.

Each step is a process of its own, so that a hang or a crash is only that step's result.
"""
