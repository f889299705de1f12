"""Generates each operator's C++ description, bindings, stub and reference from its schema."""
